# 运行方法：dsl2graph test document_qa.yaml
scenarios:
  - name: 根据文档回答，并注明出处
    replies:
      draft: {found: true, answer: 北京、上海、深圳每晚 600 元，其他城市 400 元。, used: [1]}
    expect:
      prompts:
        draft: {$contains: 每晚不超过 600 元}
      outputs:
        answer: 北京、上海、深圳每晚 600 元，其他城市 400 元。
        sources: [data/document_qa/差旅报销.md]
  - name: 检索不到时直说，不调用模型
    inputs: {question: 量子力学是什么？}
    expect:
      runs: {draft: 0}
      outputs: {answer: 文档中没有找到相关内容。, sources: []}
  - name: 检索到的段落里没有答案
    inputs: {question: 出差可以带宠物吗？}
    replies:
      draft: {found: false, answer: 资料没有提到。, used: []}
    expect:
      runs: {draft: 1}
      outputs: {answer: 文档中没有找到相关内容。, sources: []}
  - name: 出处带页码，不存在的编号不算出处
    tools:
      docs.search:
        - {text: 年假 10 天。, source: 手册.pdf, page: 3, score: 0.8}
        - {text: 病假须告知主管。, source: 手册.pdf, page: 4, score: 0.2}
    replies:
      draft: {found: true, answer: 10 天。, used: [1, 7]}
    expect:
      outputs: {answer: 10 天。, sources: [手册.pdf 第 3 页]}
