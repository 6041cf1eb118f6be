model_info:
  name: tiny-qwen3-ctx128
  version: 0.3.5
  framework: Core ML
  architecture: qwen3
  parameters:
    context_length: 128
    batch_size: 8
    model_prefix: qwen
    lut_embeddings: none
    lut_ffn: 6
    lut_lmhead: none
    num_chunks: 2
    embeddings: qwen_embeddings.mlmodelc
    lm_head: qwen_lm_head.mlmodelc
    ffn: qwen_FFN_PF_lut6_chunk_01of02.mlmodelc
    split_lm_head: 16
    vocab_size: 300
    lm_head_chunk_sizes:
    - 19
    - 19
    - 19
    - 19
    - 19
    - 19
    - 19
    - 19
    - 19
    - 19
    - 19
    - 19
    - 18
    - 18
    - 18
    - 18
    prefill_dynamic_slice: true
