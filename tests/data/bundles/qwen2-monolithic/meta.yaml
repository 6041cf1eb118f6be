model_info:
  name: tiny-qwen2-monolithic-ctx128
  version: 0.3.5
  framework: Core ML
  architecture: qwen2
  model_type: monolithic
  parameters:
    context_length: 128
    batch_size: 8
    model_prefix: qwen25
    monolithic_model: qwen25_monolithic_full.mlmodelc
    functions:
    - infer
    - prefill
    split_lm_head: 2
    vocab_size: 292
    lm_head_chunk_sizes:
    - 146
    - 146
    update_mask_prefill: true
