model_info:
  name: tiny-llama-package-ctx128
  version: 0.3.4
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
    ffn: llama_FFN_PF.mlmodelc
    split_lm_head: 8
