# Run these with: dsl2graph test retry_and_fallback.yaml
inputs: {amount: 100, currency: EUR}
scenarios:
  - name: the third try gets a live rate
    tools:
      rates.live:
        $turns: [{$error: no answer}, {$timeout: true}, 0.95]
    expect:
      path: [live_rate, convert]
      outputs: {converted: 95, source: live, problem: null}
  - name: the saved rate is used when the service is down
    tools:
      rates.live: {$error: no answer}
    expect:
      path: [live_rate, read_saved, saved_rate, convert]
      calls:
        rates.live: [{currency: EUR}, {currency: EUR}, {currency: EUR}]
      outputs: {converted: 90, source: saved, problem: no answer}
  - name: the saved rate is used when the service is slow
    tools:
      rates.live: {$timeout: true}
    expect:
      outputs: {source: saved, problem: {$contains: timed out}}
