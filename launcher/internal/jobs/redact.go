package jobs

import (
	"slices"

	"github.com/polaunch/polaunch/internal/lazyregexp"
)

// Hidden stands in a record for what has been left out.
const Hidden = "..."

const (
	// secretName is how the name of a secret ends.
	secretName = `(?:token|secret|password|passwd|passphrase|credentials?|authorization|(?:\b|_)(?:auth|pass|key)|(?:api|access|secret|private)key)`
	// secretValue is one word of a script, of a URL's query or of JSON.
	secretValue = `(?:(?:Bearer|Basic|Token) +)?(?:"[^"]*"|'[^']*'|[^\s&;]+)`
)

var (
	secretFlag = lazyregexp.New(`(?i)^-[\w.-]*` + secretName + `$`)
	// A setting that is a whole argument has a value that runs to its end, spaces and all.
	secretSetting = lazyregexp.New(`(?is)^([\w.+-]*` + secretName + `=).*`)
	secretInside  = lazyregexp.New(`(?i)(` + secretName + `['"]?\s*[=:]\s*|(?:^|\s)-[\w.-]*` + secretName + `\s+)` + secretValue)
	userInfo      = lazyregexp.New(`://[^/\s]*@`)
)

// Redact returns a command without what looks like a secret, also inside the script of sh -c.
func Redact(command []string) []string {
	redacted := slices.Clone(command)
	for i, word := range command {
		if i > 0 && secretFlag().MatchString(command[i-1]) {
			word = Hidden
		}
		word = secretSetting().ReplaceAllString(word, "${1}"+Hidden)
		word = secretInside().ReplaceAllString(word, "${1}"+Hidden)
		redacted[i] = userInfo().ReplaceAllString(word, "://"+Hidden+"@")
	}
	return redacted
}
