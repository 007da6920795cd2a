name: invoices
description: Read a folder of invoices, as pictures or PDFs, into a spreadsheet.
inputs:
  folder: {type: string, default: data/invoices}
nodes:
  - id: find
    tool: file.list
    params: {path: "{{ folder }}"}
    store_to: scans
  - id: has_scans
    condition: scans | length > 0
    on_false: end  # so that an earlier spreadsheet is not replaced by an empty one
  - id: each_scan
    over: scans
    item_var: scan
    body:
      - id: read
        prompt: Read this invoice. Copy each value as it is printed, and give null for what is not there.
        attach: ["{{ scan }}"]
        output_schema:
          vendor: string
          number: {type: [string, "null"], description: "Its own number, with any leading zeros."}
          date: {type: [string, "null"], format: date}
          total: {type: number, description: "The amount due, with tax."}
          currency: {type: [string, "null"], pattern: "^[A-Z]{3}$", description: "Such as EUR, USD or CNY."}
        store_to: invoice
        # One bad scan gets a row that says why, and the others are still read.
        on_error:
          id: add_problem
          value: {file: "{{ scan }}", problem: "{{ steps.read.error }}"}
          append_to: rows
          then: continue
      - id: add_row
        value: "{{ {'file': scan} | combine(invoice) }}"
        append_to: rows
  - id: save
    tool: table.write
    params: {path: "{{ output_dir }}/invoices.xlsx", rows: "{{ rows }}"}
    store_to: saved_to
outputs: [rows, saved_to]
