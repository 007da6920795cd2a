# Run these with: dsl2graph test daily_report.yaml
tools:
  file.read: |
    product,units,revenue
    Kettle,10,390.50
    Thermos,5,90
  file.write: output/daily_report.md
scenarios:
  - name: a day that just meets the target gets a summary
    inputs: {target: 480.5}
    replies: {summarize: Kettles led the day.}
    expect:
      path: [read_sales, rows, total, on_target, summarize, save]
      outputs: {revenue: 480.5, report: Kettles led the day.}
      calls:
        file.write:
          - path: output/daily_report.md
            content: {$contains: ["Revenue: 480.5", Kettles led the day.]}
  - name: a weak day gets an alert
    inputs: {target: 1000}
    replies: {alert: Sales are low.}
    expect:
      path: [read_sales, rows, total, on_target, alert, save]
      outputs: {report: Sales are low.}
  - name: a revenue that is not a number stops the run
    tools:
      file.read: "product,units,revenue\nKettle,10,unknown\n"
    expect:
      failure: {step: total, reason: unknown}
