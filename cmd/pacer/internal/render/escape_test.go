package render

import (
	"strings"
	"testing"
)

func TestACharacterSplitBetweenWritesIsStillKnown(t *testing.T) {
	var screen strings.Builder
	w := &terminalWriter{Console: &Console{Stdout: &screen, Stderr: &screen}, terminal: &screen}
	for _, b := range []byte("é\x1b\u009b\u202e\x9b…\n") {
		if _, err := w.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
	}
	if want := `é\u001b\u009b\u202e` + "\ufffd…\n"; screen.String() != want {
		t.Errorf("got %q, want %q", &screen, want)
	}
}

func TestAConsoleMayDrawAndDoNothingElse(t *testing.T) {
	const sent = "\x1b[1;31mré\x1b[0m\b\r\n\x1b]52;c;ZXZpbA==\x07\x1b[6n\x1bP$q\x1b\\\x1b[21t\u009b\x05\x1b[?25l\x1bcend"
	const want = "\x1b[1;31mré\x1b[0m\b\r\n\x1b[?25lend"
	for cut := range len(sent) {
		var terminal strings.Builder
		w := &screenWriter{terminal: &terminal}
		for _, part := range []string{sent[:cut], sent[cut:]} {
			if _, err := w.Write([]byte(part)); err != nil {
				t.Fatal(err)
			}
		}
		if terminal.String() != want {
			t.Fatalf("cut at %d, the terminal gets %q", cut, &terminal)
		}
	}
}
