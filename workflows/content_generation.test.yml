# 运行：dsl2graph test content_generation.yaml
tools:
  file.write: output/文案.md
scenarios:
  - name: 三个渠道的文案汇总成一个文件
    inputs: {产品: 折叠伞}
    replies:
      提炼卖点: 轻，结实，一键开合。
      列提纲: 一、轻；二、结实
      写长文: 这是一篇长文。
      写短帖: 这是一条短帖。
      写邮件: {标题: 新伞上市, 正文: 这是一封邮件。}
    expect:
      path: [提炼卖点, 分渠道撰写, 列提纲, 写长文, 写短帖, 写邮件, 保存]
      prompts:
        写长文: {$contains: 一、轻；二、结实}
      calls:
        file.write:
          - path: output/文案.md
            content: |
              # 折叠伞

              ## 长文
              这是一篇长文。

              ## 短帖
              这是一条短帖。

              ## 邮件：新伞上市
              这是一封邮件。
  - name: 有一个渠道失败，就不保存
    replies:
      写短帖: {$error: 模型暂时不可用}
    expect:
      failure: {step: 写短帖, reason: 不可用}
      runs: {保存: 0}
