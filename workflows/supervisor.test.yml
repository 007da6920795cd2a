# Run these with: dsl2graph test supervisor.yaml
scenarios:
  - name: a question on the weather goes to the forecaster
    inputs: {request: "Do I need an umbrella in Oslo?"}
    replies:
      answer:
        $turns:
          - {$call: forecaster, params: {task: Find the weather in Oslo.}}
          - Take an umbrella.
      forecaster:
        $turns:
          - {$call: weather.query, params: {city: Oslo}}
          - It is raining.
    tools:
      weather.query: heavy rain
    expect:
      calls:
        weather.query: [{city: Oslo}]
        file.list: []
      outputs: {answer: Take an umbrella.}
  - name: a question on files goes to the librarian
    inputs: {request: "Which workflows are here?"}
    replies:
      answer:
        $turns:
          - {$call: librarian, params: {task: List the YAML files.}}
          - There is one.
      librarian:
        $turns:
          - {$call: file.list, params: {pattern: "*.yaml"}}
          - supervisor.yaml
    expect:
      calls:
        file.list: [{pattern: "*.yaml"}]
        weather.query: []
      outputs: {answer: There is one.}
