"""LSTM and GRU encoder-decoders."""
