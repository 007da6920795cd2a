# Run these with: dsl2graph test web_digest.yaml
inputs: {urls: ["https://a.example/", "https://b.example/"], channel: team}
tools:
  web.read: {$passes: [{title: Frost, text: Tea costs more.}, {title: Trains, text: They run at night.}]}
  file.write: output/web_digest.txt
  notify.send: team
scenarios:
  - name: the digest has every page, in order
    replies: {summarize: {$passes: [Dearer tea., Night trains.]}}
    expect:
      calls:
        notify.send:
          - channel: team
            text: "Frost\nDearer tea.\nhttps://a.example/\n\nTrains\nNight trains.\nhttps://b.example/"
  - name: a page that fails does not lose the rest
    tools:
      web.read: {$passes: [{$error: 404 Not Found}, {title: Trains, text: They run at night.}]}
    replies: {summarize: Night trains.}
    expect:
      calls:
        notify.send: [{text: {$contains: [Night trains., "Not read:", 404 Not Found]}}]
  - name: a page with no summary is quoted instead
    replies: {summarize: {$passes: [{$error: the model is down}, Night trains.]}}
    expect:
      outputs: {digest: {$contains: [(No summary) Tea costs more., Night trains.]}}
  - name: with no inputs, the samples are saved and nothing is sent
    inputs: {urls: [], channel: ""}
    expect:
      runs: {read: 0, summarize: 2, save: 1, send: 0}
  - name: a failed delivery fails the run, once the digest is saved
    tools:
      notify.send: {$error: the service is down}
    expect:
      runs: {save: 1}
      failure: {step: send, reason: service is down}
