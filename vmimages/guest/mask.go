package guest

import (
	"bytes"
	"io"
	"slices"
)

// masked stands for a secret in what a program prints.
const masked = "***"

// secretTexts returns what to mask, given variables as NAME=VALUE: each value, and each of its longer lines, since
// those may be printed apart. The longest come first.
func secretTexts(variables [][]byte) (texts [][]byte) {
	const shortestLine = 8 // shorter ones, such as a brace, give nothing away
	for _, variable := range variables {
		_, value, _ := bytes.Cut(variable, []byte("="))
		value = bytes.TrimSpace(value)
		if len(value) > 0 {
			texts = append(texts, value)
		}
		for line := range bytes.Lines(value) {
			if line := bytes.TrimSpace(line); len(line) >= shortestLine && len(line) < len(value) {
				texts = append(texts, line)
			}
		}
	}
	slices.SortStableFunc(texts, func(a, b []byte) int { return len(b) - len(a) })
	return texts
}

// copyMasked copies a stream with some texts masked, however its writes divide them. It holds back only what may be the start of one.
func copyMasked(to io.Writer, from io.Reader, texts [][]byte) {
	if len(texts) == 0 {
		_, _ = io.Copy(to, from) // either end has gone if it fails
		return
	}
	var held []byte
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		var clear []byte
		clear, held = mask(append(held, buffer[:n]...), texts, err != nil)
		if _, writeErr := to.Write(clear); err != nil || writeErr != nil {
			return
		}
	}
}

// mask returns the start of data with the texts masked. Unless that is the last data, it leaves a rest that more could make a text of.
func mask(data []byte, texts [][]byte, last bool) (clear, rest []byte) {
	var firsts [256]bool
	for _, text := range texts {
		firsts[text[0]] = true
	}
	maskedUntil := 0 // texts may overlap
	for i, b := range data {
		for j := 0; firsts[b] && j < len(texts); j++ {
			text := texts[j]
			if !last && len(data)-i < len(text) && bytes.HasPrefix(text, data[i:]) && i >= maskedUntil {
				return clear, data[i:]
			}
			if bytes.HasPrefix(data[i:], text) {
				if i >= maskedUntil {
					clear = append(clear, masked...)
				}
				maskedUntil = max(maskedUntil, i+len(text))
			}
		}
		if i >= maskedUntil {
			clear = append(clear, b)
		}
	}
	return clear, nil
}
