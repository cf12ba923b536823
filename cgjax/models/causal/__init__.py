"""Pretrained decoder-only language models: GPT-2, GPT-NeoX (Pythia), Llama and Qwen2."""
