# Run these with: dsl2graph test research_and_write.yaml
replies:
  write: The first draft.
  revise: {$passes: [The second draft., The third draft., The fourth draft.]}
tools:
  file.write: output/article.md
scenarios:
  - name: one revision is enough
    replies:
      review:
        $passes:
          - {score: 5, advice: Add an example.}
          - {score: 8, advice: None.}
    expect:
      path: [find_facts, find_objections, write, improve, review, good_enough, revise, review, good_enough, publish]
      prompts:
        revise: {$contains: [Add an example., The first draft.]}
      outputs: {article: The second draft., revisions: 1}
  - name: it is published after three revisions, whatever the score
    replies:
      review: {score: 3, advice: Start again.}
    expect:
      runs: {review: 3, publish: 1}
      outputs: {article: The fourth draft., revisions: 3}
