name: customer_service
description: Sort a customer's message, and answer it from the order record or the help pages.
inputs:
  message: {type: string, default: "Where is my order? It has not arrived yet."}
  order_id: {type: string, default: A-1001}
# In a mapping, each step names the next.
steps:
  classify:
    prompt: "What is this customer's message about? {{ message }}"
    output_schema:
      topic: {type: string, enum: [order, complaint, question]}
    next_step: route
  route:
    switch: steps.classify.output.topic
    cases:
      order: find_order
      complaint: apologize
      question: read_help
  find_order:
    tool: orders.find
    params: {order_id: "{{ order_id }}"}
    on_error: ask_for_number
    next_step: explain_order
  explain_order:
    prompt: "Answer the customer from this order: {{ steps.find_order.output }}\n\nThey wrote: {{ message }}"
    store_to: reply
  ask_for_number:
    value: "We could not find order {{ order_id }}. Could you check the number?"
    store_to: reply
  apologize:
    prompt: "Apologize for this, and say that a colleague will call today: {{ message }}"
    store_to: reply
  read_help:
    tool: file.read
    params: {path: data/customer_service.md}
    next_step: answer
  answer:
    prompt: "Answer from these help pages alone.\n\n{{ steps.read_help.output }}\nThe question: {{ message }}"
    store_to: reply
outputs:
  topic: "{{ steps.classify.output.topic }}"
  reply: "{{ reply }}"
