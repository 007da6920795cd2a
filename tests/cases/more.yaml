- case: variables named like LangGraph's own words
  workflow: |
    name: t
    nodes:
      - {id: a, tool: note, params: {value: 1}, store_to: __overwrite__}
      - {id: b, tool: note, params: {value: "{{ __overwrite__ }}"}, store_to: __root__}
      - {id: c, tool: note, params: {value: __overwrite__}, store_to: type}
      - {id: d, tool: note, params: {value: "{{ __root__ }}"}, store_to: value}
    outputs: [type, value]
  outputs: {type: __overwrite__, value: 1}

- case: an index named data
  workflow: |
    name: t
    nodes: [{id: each, over: [a, b], index_var: data, body: {id: a, value: "{{ data }}"}}]
  outputs: {result: [0, 1]}

- case: an item cannot be appended to
  workflow: |
    name: t
    nodes:
      - {id: each, over: [[1], [2]], body: {id: a, value: 9, append_to: item}}
  problems: [[error, 3, each pass]]

- case: inner loops shadow the item and index, and give them back
  workflow: |
    name: t
    inputs: {item: {default: given}}
    nodes:
      - id: outer
        over: [[1, 2], [3]]
        body:
          - {id: inner, over: item, body: [{id: a, prompt: "{{ item }}/{{ index }}", append_to: seen}]}
          - {id: b, prompt: "{{ item }}/{{ index }}", append_to: seen}
    outputs: [seen, item]
  outputs: {seen: [1/0, 2/1, "[1, 2]/0", 3/0, "[3]/1"], item: given}

- case: a list that is stored, appended to and read in turn
  workflow: |
    name: t
    nodes:
      - {id: a, prompt: a, append_to: xs}
      - {id: b, value: [1], store_to: xs}
      - id: each
        over: [2, 3]
        body:
          - {id: c, tool: note, params: {value: "{{ xs }}"}}
          - {id: d, value: "{{ item }}", append_to: xs}
          - {id: e, value: "{{ xs }}", append_to: copies}
    outputs: [xs, copies]
  outputs: {xs: [1, 2, 3], copies: [[1, 2], [1, 2, 3]]}
  notes: [[1], [1, 2]]

- case: a jump back to a step of several arms stays in its arm
  workflow: |
    name: t
    nodes:
      - {id: each, over: [a, b], body: {id: pick, switch: item, cases: {a: [try, odd, first], b: [try, odd, second]}}}
      - {id: try, tool: flaky, params: {failures: 1}, on_error: try}
      - {id: odd, condition: steps.try.output % 2 == 1, on_true: try}
      - {id: first, tool: note, params: {value: "first {{ steps.try.output }}"}}
      - {id: second, tool: note, params: {value: "second {{ steps.try.output }}"}}
  notes: [first 2, second 4]

- case: a jump back that could mean either of two arms
  workflow: |
    name: t
    nodes:
      - {id: pick, condition: 1 > 2, on_true: [try, {id: a, value: 1}], on_false: [try, {id: b, value: 2}]}
      - {id: try, tool: flaky, params: {failures: 0}}
      - {id: again, condition: steps.try.output < 2, on_true: try}
  problems: [[error, 5, different steps]]

- case: max_visits counts overlapped steps afresh in each pass
  workflow: |
    name: t
    settings: {max_visits: 2}
    nodes:
      - id: each
        over: [x, y]
        body:
          - {id: start, value: 0, store_to: n}
          - {id: a, prompt: "a{{ n }}", append_to: said}
          - {id: b, prompt: "{{ item }}", append_to: said}
          - {id: count, value: "{{ n + 1 }}", store_to: n}
          - {id: again, condition: n < 2, on_true: a}
    outputs: [said]
  outputs: {said: [a0, x, a1, x, a0, y, a1, y]}

- case: in a mapping, branches share a handler
  workflow: |
    name: t
    steps:
      both: {parallel_steps: [a, b], next_step: done}
      a: {tool: boom, on_error: handle, next_step: done}
      b: {tool: boom, on_error: handle, next_step: done}
      handle: {value: handled, next_step: log}
      log: {tool: note, params: {value: logged}, next_step: done}
      done: {tool: note, params: {value: done}}
  notes: [logged, logged, done]

- case: in a mapping, a join that the block does not name
  workflow: |
    name: t
    steps:
      both: {parallel_steps: [a, b]}
      a: {value: 1, next_step: done}
      b: {value: 2, next_step: done}
      done: {value: 3}
  problems: [[error, 5, next_step]]

- case: a handled failure of a block closes its other branch's question
  workflow: |
    name: t
    nodes:
      - id: both
        on_error: ignore
        branches:
          - [{id: never, type: human}, {id: a, tool: note, params: {value: a}}]
          - {id: b, tool: boom}
      - {id: after, type: human}
  answers: {after: done}
  outputs: {result: done}
  notes: []

- case: one step cannot store and append to one variable
  workflow: |
    name: t
    nodes: [{id: a, prompt: a, store_to: xs, append_to: xs}]
  problems: [[error, 2, both name]]

- case: ignore cannot append its null to text
  workflow: |
    name: t
    nodes:
      - {id: a, prompt: text, store_to: xs}
      - {id: b, value: 1, append_to: xs, on_error: ignore}
  fails: b

- case: a block cannot append to what it has set to text
  workflow: |
    name: t
    nodes: [{id: each, over: [1], append_to: xs, body: {id: a, prompt: text, store_to: xs}}]
  fails: each

- case: a concurrent pass cannot append to what an earlier one set to text
  workflow: |
    name: t
    nodes:
      - id: each
        over: [1, 2]
        concurrency: 2
        body:
          id: first
          condition: item == 1
          on_true: {id: a, prompt: text, store_to: xs}
          on_false: {id: b, prompt: more, append_to: xs}
  fails: each

- case: an output cannot take a name that marks a run under way
  workflow: |
    name: t
    nodes: [{id: a, value: 1}]
    outputs:
      "@run": 1
      __interrupt__: 2
  problems: [[error, 4, "@run"], [error, 5, __interrupt__]]

- case: an absent input that steps append to starts empty, and is still null among the inputs
  workflow: |
    name: t
    inputs: {xs: {type: array, required: false}}
    nodes: [{id: a, value: 1, append_to: xs}]
    outputs: {now: "{{ xs }}", given: "{{ inputs.xs }}"}
  outputs: {now: [1], given: null}
