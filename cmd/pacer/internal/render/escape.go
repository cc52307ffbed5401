package render

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// escape spells out whatever a terminal would obey and not show, apart from the
// characters in keep. The spelling is JSON's, so escaped JSON stays valid.
func escape(text, keep string) string {
	var out strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(keep, r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// terminalWriter shows a guest's bytes on a terminal.
type terminalWriter struct {
	*Console
	terminal io.Writer
	held     []byte // the start of a character whose end has not come
}

func (w *terminalWriter) Write(data []byte) (int, error) {
	w.held = append(w.held, data...)
	whole := 0
	for utf8.FullRune(w.held[whole:]) {
		_, size := utf8.DecodeRune(w.held[whole:])
		whole += size
	}
	if whole == 0 {
		return len(data), nil
	}
	text := escape(string(w.held[:whole]), "\n\r\t")
	w.held = append(w.held[:0], w.held[whole:]...)
	w.ClearStatus()
	w.midLine = !strings.HasSuffix(text, "\n")
	_, err := io.WriteString(w.terminal, text)
	return len(data), err
}
