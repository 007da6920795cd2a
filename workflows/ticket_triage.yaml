name: ticket_triage
description: Classify support tickets, pay refunds once a person approves the large ones, and write a report.
inputs:
  tickets_file: {type: string, default: data/ticket_triage.json}
  approval_above: {type: number, default: 100, description: A larger refund needs a person's approval.}
nodes:
  - id: read_tickets
    tool: file.read
    params: {path: "{{ tickets_file }}"}
  - id: each_ticket
    over: steps.read_tickets.output | from_json
    item_var: ticket
    concurrency: 8
    body:
      - id: look_up
        branches:
          - - {id: find_customer, tool: crm.customer, params: {name: "{{ ticket.customer }}"}}
            - {id: find_history, tool: crm.history, params: {account: "{{ steps.find_customer.output.account }}"}}
          - {id: find_payment, tool: billing.payment, params: {ticket: "{{ ticket.id }}"}}
      - id: classify
        prompt: |
          Classify this ticket, and give the amount that it asks to have back, or 0.
          {{ ticket.text }}
        output_schema:
          category: {type: string, enum: [refund, bug, other]}
          amount: number
        retries: 2
        store_to: verdict
      - id: is_refund
        condition: verdict.category == 'refund' and verdict.amount > 0 and steps.find_payment.output.paid
        on_true:
          - id: is_large
            condition: verdict.amount > approval_above
            on_true:
              - id: approve
                type: human
                prompt: >-
                  Refund {{ verdict.amount }} to {{ ticket.customer }} for {{ ticket.id }}?
                  Earlier refunds: {{ steps.find_history.output.refunds }}.
                output_schema: boolean
              - {id: is_approved, condition: steps.approve.output, on_true: pay}
            on_false: pay
      - id: pay
        tool: billing.refund
        params: {ticket: "{{ ticket.id }}", amount: "{{ verdict.amount }}"}
        append_to: paid
      - id: note
        value: "| {{ ticket.id }} | {{ verdict.category }} | {{ steps.pay.output | default('') }} |"
        append_to: lines
  - id: write_report
    tool: file.write
    params:
      path: "{{ output_dir }}/triage.md"
      content: |
        | Ticket | Category | Refund |
        |---|---|---|
        {{ lines | join('\n') }}
    store_to: report
outputs: [paid, report]
