package jobs

import (
	"slices"
	"strings"
	"testing"
)

func TestSecretsAreLeftOutOfACommand(t *testing.T) {
	for _, args := range []string{
		"--api-key|sesame", "--secret-key|sesame", "--wandb_key|sesame", "--key|sesame", "--auth|sesame", "--password=open sesame", "+db.pass=sesame",
		"-c|A_TOKEN=sesame B_TOKEN=sesame run", "-c|run --password sesame", "-c|cd x; export SECRET_KEY='open sesame'; run",
		"-H|Authorization: Bearer sesame", "https://h/x?a=b&token=sesame", "nats://ann:sesame@h", `{"api_key": "open sesame"}`,
	} {
		if got := Redact(strings.Split("run|"+args, "|")); strings.Contains(strings.Join(got, " "), "sesame") {
			t.Errorf("%s is kept as %q", args, got)
		}
	}
	plain := []string{"train.py", "--tokenizer", "gpt2", "--max-tokens=5", "--monkey", "1", "-c", "echo the password is asked for", "key", "value"}
	if got := Redact(plain); !slices.Equal(got, plain) {
		t.Errorf("got %q", got)
	}
}
