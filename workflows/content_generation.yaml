id: content_generation
name: 多渠道文案
description: 先提炼卖点，再同时写出三个渠道的文案，最后汇总保存。
inputs:
  产品: {type: string, default: 便携保温杯}
  受众: {type: string, default: 每天通勤的上班族}
nodes:
  - id: 提炼卖点
    prompt: "面向{{ 受众 }}，用三句话说清{{ 产品 }}的卖点。"
    store_to: 卖点
  - id: 分渠道撰写
    branches:
      - - id: 列提纲
          prompt: "根据这些卖点，列出一篇长文的提纲：{{ 卖点 }}"
        - id: 写长文
          prompt: "按提纲写一篇八百字的文章：{{ steps.列提纲.output }}"
          store_to: 长文
      - id: 写短帖
        prompt: "把这些卖点写成一条不超过一百字的短帖：{{ 卖点 }}"
        store_to: 短帖
      - id: 写邮件
        prompt: "给{{ 受众 }}写一封介绍{{ 产品 }}的邮件。卖点：{{ 卖点 }}"
        output_schema: {标题: string, 正文: string}
        store_to: 邮件
  - id: 保存
    tool: file.write
    params:
      path: "{{ output_dir }}/文案.md"
      content: |
        # {{ 产品 }}

        ## 长文
        {{ 长文 }}

        ## 短帖
        {{ 短帖 }}

        ## 邮件：{{ 邮件.标题 }}
        {{ 邮件.正文 }}
    store_to: 文件
outputs: [长文, 短帖, 邮件, 文件]
