# Run these with: dsl2graph test customer_service.yaml
scenarios:
  - name: an order is looked up
    replies:
      classify: {topic: order}
      explain_order: It arrives on Thursday.
    tools:
      orders.find: {item: Kettle, arrives: Thursday}
    expect:
      path: [classify, route, find_order, explain_order]
      prompts:
        explain_order: {$contains: [Kettle, Thursday]}
      outputs: {topic: order, reply: It arrives on Thursday.}
  - name: an unknown order gets a request for the number
    inputs: {order_id: B-7}
    replies:
      classify: {topic: order}
    tools:
      orders.find: {$error: there is no such order}
    expect:
      outputs:
        reply: We could not find order B-7. Could you check the number?
  - name: a complaint gets an apology
    inputs: {message: The lamp broke in a day.}
    replies:
      classify: {topic: complaint}
      apologize: We are sorry.
    expect:
      path: [classify, route, apologize]
      outputs: {reply: We are sorry.}
  - name: a question is answered from the help pages
    inputs: {message: "Can I return a lamp?"}
    replies:
      classify: {topic: question}
    expect:
      path: [classify, route, read_help, answer]
      prompts:
        answer: {$contains: returned within 30 days}
