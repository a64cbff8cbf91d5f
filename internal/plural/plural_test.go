package plural

import "testing"

func TestPhrases(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Count(0, "host"), "0 hosts"},
		{Count(1, "host"), "1 host"},
		{Numbered("rank", []int{3}), "rank 3"},
		{Numbered("rank", []int{0, 1, 2, 5, 7, 8}), "ranks 0-2,5,7-8"},
		{Ranges(nil), ""},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}
