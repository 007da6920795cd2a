name: supervisor
description: A supervisor hands each request to the specialist who can look up the answer.
inputs:
  request: {type: string, default: "What is the weather in Lisbon?"}
agents:
  forecaster:
    description: Answers questions about the weather in a city.
    tools: [weather.query]
  librarian:
    description: Answers questions about files and folders, and what is in them.
    tools: [file.list, file.read]
  supervisor:
    system: Hand each part of the request to the right specialist, then answer in one short paragraph.
    tools: [forecaster, librarian]
nodes:
  - id: answer
    agent_id: supervisor
    prompt: "{{ request }}"
    store_to: answer
outputs: [answer]
