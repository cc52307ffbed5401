package guest

import (
	"strings"
	"testing"
	"testing/iotest"
)

func TestSecretsAreMaskedHoweverTheyAreWritten(t *testing.T) {
	texts := secretTexts([][]byte{[]byte("A=hunter2"), []byte("B=hunter2=and more\n"), []byte("KEY={\n  the first line\n  the second line\n}"), []byte("C= ")})
	for printed, want := range map[string]string{
		"no secret { here }":                         "no secret { here }",
		"hunhunter2hunter2 hunter":                   "hun****** hunter",
		"hunter2=and more, hunter2=and less":         "***, ***=and less",
		"{\n  the first line\n  the second line\n}!": "***!",
		"> the second line\n":                        "> ***\n",
	} {
		var whole, bytewise strings.Builder
		copyMasked(&whole, strings.NewReader(printed), texts)
		copyMasked(&bytewise, iotest.OneByteReader(strings.NewReader(printed)), texts)
		if whole.String() != want || bytewise.String() != want {
			t.Errorf("%q becomes %q, and a byte at a time %q; want %q", printed, &whole, &bytewise, want)
		}
	}
}
