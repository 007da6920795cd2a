# Workflows that must draw no diagnostic at all, and what they return. The model echoes its prompt, unless
# `replies` scripts it by how the prompt starts.

- case: a review loop that reads the last pass under a test of the index
  replies: {Review: ['{"score": 5, "advice": "shorter"}', '{"score": 9, "advice": ""}']}
  outputs: {draft: "Write. shorter"}
  workflow: |
    name: t
    nodes:
      - id: improve
        while: index == 0 or verdict.score < 8
        body:
          - {id: write, prompt: "Write.{% if index > 0 %} {{ verdict.advice }}{% endif %}", store_to: draft}
          - {id: review, prompt: "Review {{ draft }}", output_schema: {score: integer, advice: string}, store_to: verdict}
    outputs: [draft]

- case: trying until a step works
  outputs: {result: 4}
  workflow: |
    name: t
    nodes:
      - id: attempts
        until: steps.divide.ok
        body: [{id: divide, transform_expr: 2 // index, on_error: ignore, store_to: half}]
      - {id: double, transform_expr: half * 2}
    output_key: steps.double.output

- case: every way to allow for a failure
  outputs: {all: [none, none, none, true, true, gone]}
  workflow: |
    name: t
    nodes:
      - {id: page, tool: file.read, params: {path: missing.txt}, on_error: ignore, store_to: text}
      - id: all
        store_to: all
        value:
          - "{{ text or 'none' }}"
          - "{{ text | default('none') }}"
          - "{% if steps.page.ok %}{{ text }}{% else %}none{% endif %}"
          - "{{ text is none }}"
          - "{{ text == null }}"
          - "{{ 'gone' if steps.page.error else steps.page.output }}"
    outputs: [all]

- case: a switch on ok allows for null
  outputs: {result: failed}
  workflow: |
    name: t
    nodes:
      - {id: page, tool: file.read, params: {path: missing.txt}, on_error: ignore}
      - id: how
        switch: steps.page.ok
        cases:
          True: {id: show, value: "{{ steps.page.output }}"}
          False: {id: sorry, value: failed}

- case: looking for a part of an enum value, and for an item of an implied input
  inputs: {tags: [urgent], ids: [3]}
  replies: {Sort: '{"kind": "refund"}'}
  outputs: {result: true}
  workflow: |
    name: t
    nodes:
      - {id: sort, prompt: Sort, output_schema: {kind: {enum: [refund, bug]}}, store_to: v}
      - {id: all, transform_expr: "'ref' in v.kind and 'urgent' in inputs.tags and 3 in inputs.ids"}
    output_key: steps.all.output

- case: implied inputs that are looked into, dumped and joined
  inputs: {prices: {tea: 2}, what: tea, extra: {a: 1}, words: [a, b]}
  outputs: {result: '2 {"a": 1} a-b'}
  workflow: |
    name: t
    nodes:
      - {id: a, value: "{{ inputs.prices[inputs.what] }} {{ inputs.extra | tojson }} {{ '-'.join(inputs.words) }}"}
    output_key: steps.a.output

- case: an implied input that a condition asks for is optional
  outputs: {result: nobody}
  workflow: |
    name: t
    nodes:
      - id: named
        condition: inputs.who is defined
        on_true: {id: greet, value: "Hello {{ inputs.who }}"}
        on_false: {id: shrug, value: nobody}

- case: a guard covers all that stands under it
  inputs: {go: false}
  outputs: {result: none}
  workflow: |
    name: t
    inputs: {go: boolean}
    nodes:
      - {id: gate, condition: go, on_true: {id: a, value: [x], store_to: found}}
      - {id: b, value: "{{ found | first | default('none') }}"}
    output_key: steps.b.output

- case: a name that a template sets in one arm
  inputs: {go: true}
  outputs: {result: "yes"}
  workflow: |
    name: t
    inputs: {go: boolean}
    nodes:
      - {id: a, value: "{% if go %}{% set word = 'yes' %}{% endif %}{% if go %}{{ word }}{% endif %}"}
    output_key: steps.a.output

- case: inputs as plain JSON Schema
  inputs: {topic: tea}
  outputs: {result: tea 3}
  workflow: |
    id: t
    input_schema:
      type: object
      properties: {topic: {type: string}, count: {type: integer, default: 3}}
      required: [topic]
    steps:
      say: {prompt_template: "{{ data.topic }} {{ data.inputs.count }}"}
    output_key: steps.say.output

- case: a Chinese workflow with comments, a switch and concurrent passes
  inputs: {工单: [{内容: 退款}, {内容: 闪退}]}
  replies: {请分类: '{"类别": "售后"}'}
  outputs: {回复: [售后：退款, 售后：闪退]}
  workflow: |
    name: 客服 #名称
    inputs:
      工单: {type: array, items: {内容: string}}
    nodes:
      - id: 逐个 #每个工单
        over: 工单
        item_var: 单
        concurrency: 2
        body:
          - id: 分类
            prompt: 请分类：{{ 单.内容 }} #提示词
            output_schema: {类别: {enum: [售后, 其他]}}
          - id: 分流
            switch: steps.分类.output.类别
            cases:
              售后: {id: 答复, value: "售后：{{ 单.内容 }}", append_to: 回复}
              其他: continue
    outputs: [回复]

- case: a mapping with a cycle, a parallel block and a failure link
  outputs: {n: 3, both: {left: 6, right: 9}}
  workflow: |
    id: t
    entry_step: zero
    steps:
      add: {type: transform, transform_expr: data.n + 1, store_to: n, next_step: enough}
      zero: {value: 0, store_to: n, next_step: add}
      enough: {type: condition, condition: "{{ data.n }} >= 3", true_step: fan, false_step: add}
      fan: {type: parallel, parallel_steps: [left, right], store_to: both, next_step: read}
      left: {transform_expr: n * 2}
      right: {transform_expr: n * 3}
      read: {tool_name: file.read, tool_params: {path: missing.txt}, on_error: sorry, next_step: null}
      sorry: {value: "{{ steps.read.error }}"}
    outputs: [n, both]

- case: a mapping with a loop
  outputs: {kept: [2, 4]}
  workflow: |
    id: t
    steps:
      each: {type: loop, over: "range(1, 5)", loop_steps: [even], next_step: done}
      even: {condition: item is even, true_step: keep}
      keep: {value: "{{ item }}", append_to: kept, next_step: each}
      done: {value: 1}
    outputs: [kept]

- case: anchors, merges and values that look like other types
  outputs: {all: ["no", "on", "12:30", "010", "2026-08-14", true, 1.5, null]}
  workflow: |
    name: t
    version: 1.10
    nodes:
      - &first {id: a, value: [no, on, 12:30, 010, 2026-08-14, TRUE, 1.5, ~]}
      - {<<: *first, id: b, store_to: all}
    outputs: [all]

- case: a derived schema with a list, a number and a flag
  replies: {Plan: '{"tasks": [{"title": "a", "hours": 3, "urgent": true}, {"title": "b", "hours": 1, "urgent": true}]}'}
  outputs: {titles: [a]}
  workflow: |
    name: t
    inputs: {least: {type: number, default: 2}}
    nodes:
      - {id: plan, prompt: Plan}
      - id: each
        over: steps.plan.output.tasks
        body:
          - id: big
            condition: item.urgent and item.hours > least
            on_true: {id: keep, value: "{{ item.title }}", append_to: titles}
    outputs: [titles]

- case: a derived list whose length is tested too
  replies: {Audit: '{"issues": ["a", "b"], "note": "n"}'}
  outputs: {result: "a, b n"}
  workflow: |
    name: t
    nodes:
      - {id: audit, prompt: Audit, store_to: found}
      - id: any
        condition: len(found.issues) > 0
        on_true: {id: tell, value: "{{ found.issues | join(', ') }} {{ found.note | default('') }}"}
    outputs: {result: "{{ steps.tell.output }}"}

- case: a running best, set before the loop
  outputs: {best: {score: 7}}
  workflow: |
    name: t
    nodes:
      - {id: start, value: null, store_to: best}
      - id: each
        over: [{score: 3}, {score: 7}]
        body:
          - id: better
            condition: best is none or item.score > best.score
            on_true: {id: keep, value: "{{ item }}", store_to: best}
    outputs: [best]

- case: a variable that starts as text and becomes data
  replies: {Judge: '{"ok": true}'}
  outputs: {result: true}
  workflow: |
    name: t
    nodes:
      - {id: start, value: "", store_to: verdict}
      - {id: judge, prompt: Judge, output_schema: {ok: boolean}, store_to: verdict}
    output_key: verdict.ok

- case: one step in two arms that go on differently
  inputs: {go: true}
  outputs: {said: [hello]}
  workflow: |
    name: t
    inputs: {go: boolean}
    nodes:
      - {id: gate, condition: go, on_true: [say], on_false: [say, more]}
      - {id: say, value: hello, append_to: said}
      - {id: more, value: more, append_to: said}
    outputs: [said]

- case: a jump back until a counter runs out, and a loop that breaks
  outputs: {tries: 3, seen: [0, 1]}
  workflow: |
    name: t
    nodes:
      - {id: count, transform_expr: "(tries | default(0)) + 1", store_to: tries}
      - {id: again, condition: tries < 3, on_true: count}
      - id: poll
        while: true
        body:
          - {id: see, value: "{{ index }}", append_to: seen}
          - {id: done, condition: index == 1, on_true: break}
    outputs: [tries, seen]

- case: text with braces, and a variable called data
  inputs: {data: {items: [1, 2]}}
  outputs: {result: '{"a": 2} {#x} {{ raw }}'}
  workflow: |
    name: t
    inputs: {data: object}
    nodes:
      - {id: a, prompt: '{"a": {{ len(data.items) }}} {#x} {% raw %}{{ raw }}{% endraw %}'}
    output_key: steps.a.output

- case: a sub-workflow in a loop, whose outputs are read
  files:
    parts/double.yaml: |
      name: double
      inputs: {n: integer, times: {type: integer, default: 2}}
      nodes: [{id: a, transform_expr: n * times, store_to: twice}]
  outputs: {result: [2, 4]}
  workflow: |
    name: t
    nodes:
      - id: each
        over: [1, 2]
        body: [{id: call, workflow: parts\double.yaml, params: {n: "{{ item }}"}}]
    output_key: steps.each.output | map(attribute='twice') | list

- case: a failure arm that ends, so what follows has the value
  outputs: {result: HI}
  workflow: |
    name: t
    agents: {writer: {system: "Be brief, in {{ output_dir }}"}}
    nodes:
      - id: ask
        agent_id: writer
        prompt: hi
        timeout: 1m
        on_timeout: end
        on_error: [{id: sorry, value: sorry}, end]
        store_to: said
      - {id: shout, transform_expr: said | upper}
    output_key: steps.shout.output

- case: a failure arm that stores a stand-in
  outputs: {result: NONE}
  workflow: |
    name: t
    nodes:
      - id: read
        tool: file.read
        params: {path: missing.txt}
        store_to: text
        on_error: {id: instead, value: none, store_to: text}
      - {id: shout, transform_expr: text | upper}
    output_key: steps.shout.output

- case: two conditions on one flag
  inputs: {translate: true}
  outputs: {result: TEXT}
  workflow: |
    name: t
    inputs: {translate: boolean}
    nodes:
      - {id: first, condition: translate, on_true: {id: make, value: text, store_to: english}}
      - {id: second, condition: english is defined, on_true: {id: use, transform_expr: english | upper}}
    output_key: steps.use.output

- case: a field that is named like a method, and a nested optional field
  replies: {Order: '{"items": [{"name": "tea"}], "values": 1}'}
  outputs: {result: "tea 1 -"}
  workflow: |
    name: t
    nodes:
      - id: order
        prompt: Order
        store_to: o
        output_schema:
          items: {type: array, items: {name: string}}
          values: integer
          note: {type: string, required: false}
      - {id: a, value: "{% for i in o.items %}{{ i.name }}{% endfor %} {{ o.values }} {{ o.note | default('-') }}"}
    output_key: steps.a.output

- case: looping over a mapping in a template
  inputs: {scores: {a: 1}}
  outputs: {result: "a=1 a"}
  workflow: |
    name: t
    inputs: {scores: {type: object, properties: {a: integer}}}
    nodes:
      - {id: a, value: "{% for k, v in scores.items() %}{{ k }}={{ v }}{% endfor %} {% for k in scores %}{{ k }}{% endfor %}"}
    output_key: steps.a.output

- case: a number that a model wrote as text, converted
  replies: {Rate: "7"}
  outputs: {result: high}
  workflow: |
    name: t
    nodes:
      - {id: rate, prompt: Rate it}
      - {id: gate, condition: steps.rate.output | int > 5, on_true: {id: a, value: high}}
    outputs: {result: "{{ steps.a.output }}"}
