model_info:
  name: tiny-llama-argmax-ctx128
  version: 0.3.5
  framework: Core ML
  architecture: llama
  parameters:
    context_length: 128
    batch_size: 8
    model_prefix: llama
    lut_embeddings: none
    lut_ffn: none
    lut_lmhead: none
    num_chunks: 1
    embeddings: llama_embeddings.mlmodelc
    lm_head: llama_lm_head.mlmodelc
    ffn: llama_FFN_PF_chunk_01of01.mlmodelc
    split_lm_head: 8
    vocab_size: 292
    lm_head_chunk_sizes:
    - 37
    - 37
    - 37
    - 37
    - 36
    - 36
    - 36
    - 36
    prefill_dynamic_slice: true
    argmax_in_model: true
