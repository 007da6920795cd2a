name: retry_and_fallback
description: Convert an amount at a live exchange rate, or at a saved one when the service is down or slow.
inputs:
  amount: {type: number, default: 250}
  currency: {type: string, enum: [EUR, JPY, CNY], default: EUR}
  service:
    type: string
    enum: [flaky, down, slow]
    default: flaky
    description: How the sample service behaves.
nodes:
  - id: live_rate
    tool: rates.live
    params: {currency: "{{ currency }}", behaviour: "{{ service }}"}
    retries: 2
    retry_delay: 100ms
    retry_backoff: 2
    timeout: 300ms
    store_to: rate
    on_error: [read_saved, saved_rate]
  - id: read_saved
    tool: file.read
    params: {path: data/retry_and_fallback.json}
  - id: saved_rate
    value: "{{ (steps.read_saved.output | from_json)[currency] }}"
    store_to: rate
  - id: convert
    value: "{{ (amount * rate) | round(2) }}"
    store_to: converted
outputs:
  converted: "{{ converted }}"
  source: "{{ 'live' if steps.live_rate.ok else 'saved' }}"
  problem: "{{ steps.live_rate.error }}"
