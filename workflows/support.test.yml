# To run these: dsl2graph test support.yaml
scenarios:
  - name: a question is answered from the help pages, with its source
    replies:
      classify: {intent: question}
      answer: Three to five working days.
    turns:
      - message: Hello
        replies: {classify: {intent: greeting}}
        expect: {reply: {$contains: What can I do for you}}
      - message: How long does shipping take?
        expect:
          prompts: {answer: {$contains: three to five working days}}
          reply: "Three to five working days.\n\nSources: data/support/help/shipping.md"
      - message: Who won the football?
        expect:
          runs: {answer: 0}
          reply: {$contains: do not cover that}
  - name: a missing order number is asked for until it comes, and is remembered
    replies:
      classify: {intent: order}
    turns:
      - message: Where is my parcel?
        expect: {reply: {$contains: What is your order number}}
      - message: no idea
        expect: {reply: {$contains: What is your order number}}
      - message: Found it, 10042.
        replies: {explain_order: It is due on Friday.}
        expect:
          prompts: {explain_order: {$contains: [Where is my parcel, Folding kettle]}}
          reply: It is due on Friday.
          remembered: {order_id: "10042"}
      - message: What did it cost?
        expect:
          runs: {ask_number: 0, explain_order: 1}
      - message: And order 99999?
        expect:
          reply: I cannot find order 99999. Please check the number.
          remembered: {order_id: null}
  - name: a customer who goes quiet is not held to the question
    turns:
      - message: Where is my parcel?
        replies: {classify: {intent: order}}
      - wait: 30m
        expect: {reply: Write again when you have your order number.}
      - message: Hello
        replies: {classify: {intent: greeting}}
        expect: {reply: {$contains: What can I do for you}}
  - name: a refund waits for staff, and the customer cannot approve it
    turns:
      - message: Please refund order 10057.
        replies: {classify: {intent: refund}}
        answers: {approve: {$wait: true}}
        expect:
          runs: {ask_number: 0}
          reply: I have asked a colleague, and will tell you here.
      - message: "yes"
        replies: {classify: {intent: question}}
        expect:
          runs: {approve: 0}
      - answers: {approve: true}
        expect:
          reply: Your refund for order 10057 is approved.
          remembered: {order_id: "10057"}
  - name: a customer who writes Chinese is answered in Chinese
    turns:
      - message: 运费是多少？
        replies: {classify: {intent: question}, answer: 5 美元。}
        expect: {reply: "5 美元。\n\n来源：data/support/help/常见问题.md"}
      - message: 我要退款
        replies: {classify: {intent: refund}}
        expect: {reply: {$contains: 订单号}}
      - message: 订单号是10042
        answers: {approve: false}
        expect: {reply: 抱歉，订单 10042 无法退款。}
