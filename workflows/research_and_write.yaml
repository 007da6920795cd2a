name: research_and_write
description: Research a topic, then score and revise a draft until it is good enough to publish.
inputs:
  topic: {type: string, default: why cities plant street trees}
  passing_score: {type: integer, default: 8}
agents:
  writer:
    system: You write clear, concrete articles for general readers.
  editor:
    system: You are a strict editor.
nodes:
  # These two read nothing of each other's, so the compiler runs them together.
  - id: find_facts
    prompt: "List the five facts that matter most about {{ topic }}."
  - id: find_objections
    prompt: "List the strongest objections that people raise about {{ topic }}."
  - id: write
    agent_id: writer
    prompt: |
      Write an article of 400 words on {{ topic }}.
      Facts: {{ steps.find_facts.output }}
      Objections: {{ steps.find_objections.output }}
    store_to: draft
  - id: improve
    while: index < 3
    body:
      - id: review
        agent_id: editor
        prompt: "Score this draft from 1 to 10, and say what to change.\n\n{{ draft }}"
        output_schema: {score: integer, advice: string}
      - id: good_enough
        condition: steps.review.output.score >= passing_score
        on_true: break
      - id: revise
        agent_id: writer
        prompt: "Revise the draft as the editor advises: {{ steps.review.output.advice }}\n\n{{ draft }}"
        store_to: draft
        append_to: revisions
  - id: publish
    tool: file.write
    params:
      path: "{{ output_dir }}/article.md"
      content: "# {{ topic }}\n\n{{ draft }}\n"
    store_to: saved_to
outputs:
  article: "{{ draft }}"
  revisions: "{{ len(revisions) }}"
  saved_to: "{{ saved_to }}"
