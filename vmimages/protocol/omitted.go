package protocol

import (
	"fmt"
	"strings"
)

// ShortName quotes a file's name for a message, without the middle of a long one.
func ShortName(name string) string {
	const end = 30
	if len(name) > 2*end {
		return fmt.Sprintf("%q...%q", name[:end], name[len(name)-end:])
	}
	return fmt.Sprintf("%q", name)
}

// Summarize joins the first messages about files that were left out, as many as
// a job's reason has room for, and counts the rest.
func Summarize(messages []string) string {
	const room = 250
	shown := min(1, len(messages))
	for shown < len(messages) && len(strings.Join(messages[:shown+1], "; ")) <= room {
		shown++
	}
	text := strings.Join(messages[:shown], "; ")
	text = text[:min(len(text), room)]
	if shown < len(messages) {
		text += fmt.Sprintf("; and %d more", len(messages)-shown)
	}
	return text
}
