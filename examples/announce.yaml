name: announce
description: Announce a product in several languages, once a person approves.
inputs:
  product: {type: string, description: The product to announce.}
  languages: {type: array, items: string, default: [French, Chinese]}
nodes:
  - id: draft
    prompt: "Announce {{ product }} in one sentence."
    store_to: text
  - id: each_language
    over: languages
    item_var: language
    concurrency: 4
    body:
      - id: prepare
        branches:
          - {id: translate, prompt: "Translate into {{ language }}: {{ text }}", append_to: translations}
          - {id: headline, prompt: "Write a headline in {{ language }} for {{ product }}.", append_to: headlines}
  - id: approve
    type: human
    prompt: "Publish this? {{ text }}"
    output_schema: boolean
    store_to: approved
outputs: [text, translations, headlines, approved]
