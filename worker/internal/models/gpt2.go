package models

import (
	"fmt"

	"github.com/polaunch/polaunch/replica"
	"github.com/polaunch/polaunch/worker/internal/config"
)

// gpt2 maps tokens, of shape [batch, context], to the next token's logits, of shape
// [batch, context, vocabulary]. The output layer shares the token table.
func gpt2(m config.Model, vocabulary int, tokens replica.Tensor) replica.Tensor {
	g, dropout := tokens.Graph(), float32(m.Dropout)

	g.Layer("transformer.wte")
	table := g.Weight("transformer.wte.weight", replica.Normal(0.02), vocabulary, m.Width)
	positions := g.Weight("transformer.wpe.weight", replica.Normal(0.02), m.Context, m.Width)
	x := table.Gather(tokens).Add(positions).Dropout(dropout)

	for i := range m.Layers {
		name := fmt.Sprint("transformer.h.", i)
		g.Layer(name)
		mixed := x.LayerNorm(name+".ln_1").Dense(name+".attn.c_attn", 3*m.Width).CausalAttention(m.Heads)
		x = x.Add(mixed.Dense(name+".attn.c_proj", m.Width).Dropout(dropout))
		wide := x.LayerNorm(name+".ln_2").Dense(name+".mlp.c_fc", 4*m.Width).GELU()
		x = x.Add(wide.Dense(name+".mlp.c_proj", m.Width).Dropout(dropout))
	}

	g.Layer("transformer.ln_f")
	return x.LayerNorm("transformer.ln_f").MatMulT(table)
}

// transformersConfig returns the config.json with which Hugging Face Transformers loads gpt2's weights.
func transformersConfig(m config.Model, vocabulary int) ([]byte, error) {
	return marshal(map[string]any{
		"model_type":          "gpt2",
		"architectures":       []string{"GPT2LMHeadModel"},
		"vocab_size":          vocabulary,
		"n_positions":         m.Context,
		"n_embd":              m.Width,
		"n_layer":             m.Layers,
		"n_head":              m.Heads,
		"activation_function": "gelu_new",
		"layer_norm_epsilon":  1e-5,
		"embd_pdrop":          m.Dropout,
		"resid_pdrop":         m.Dropout,
		"attn_pdrop":          0.0,
		"tie_word_embeddings": true,
		"bos_token_id":        nil,
		"eos_token_id":        nil,
	})
}
