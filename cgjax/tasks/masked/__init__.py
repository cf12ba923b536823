"""A masked language model of the sources: BERT's encoder and objective, on packed rows."""
