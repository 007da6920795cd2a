# Run these with: dsl2graph test ticket_triage.yaml
# The four tickets are those in data/ticket_triage.json. `$passes` has an entry for each, in order.
replies:
  classify:
    $passes:
      - {category: refund, amount: 240}
      - {category: bug, amount: 0}
      - {category: refund, amount: 12}
      - {category: other, amount: 0}
tools:
  billing.refund: paid
  file.write: output/triage.md
scenarios:
  - name: a large refund is paid once it is approved, and a small one at once
    answers: {approve: true}
    expect:
      prompts:
        approve: "Refund 240 to Harbour Cafe for T-1? Earlier refunds: 2."
      calls:
        billing.refund:
          - {ticket: T-1, amount: 240}
          - {ticket: T-3, amount: 12}
        file.write:
          - content: |
              | Ticket | Category | Refund |
              |---|---|---|
              | T-1 | refund | paid |
              | T-2 | bug |  |
              | T-3 | refund | paid |
              | T-4 | other |  |
  - name: each person's answer decides its own ticket
    inputs: {approval_above: 10}
    answers:
      approve: {$passes: {0: false, 2: true}}
    expect:
      calls:
        billing.refund: [{ticket: T-3}]
  - name: an order that was never paid for gets no refund
    tools:
      billing.payment: {paid: false}
    expect:
      runs: {approve: 0, pay: 0}
      outputs: {paid: []}
