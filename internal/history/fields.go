package history

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxText = 255 // bytes, as the API takes
	// maxNumber is 300 years in seconds, which keeps sums of times in range.
	maxNumber = 1e10
)

// clip makes s fit the API. It copies, so that a field does not keep its line alive.
func clip(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) > maxText {
		end := maxText
		for !utf8.RuneStart(s[end]) {
			end--
		}
		s = s[:end]
	}
	return strings.Clone(s)
}

// The ways in which a spreadsheet writes a whole number.
var (
	zeroFraction = regexp.MustCompile(`^(\d+)[.,]0+$`)
	thousands    = regexp.MustCompile(`^[1-9]\d{0,2}(?:[,.'\p{Zs}]\d{3})+$`)
	exponent     = regexp.MustCompile(`^(\d)(?:[.,](\d+))?[eE]\+?(\d\d?)$`)
	nonDigit     = regexp.MustCompile(`\D`)
)

// plainNumber returns the digits of a whole number that a spreadsheet has formatted, and any other text as it is.
func plainNumber(s string) (string, error) {
	if strings.Trim(s, "0123456789") == "" {
		return s, nil
	}
	const advice = "save the column as plain digits"
	whole, grouped := zeroFraction.FindStringSubmatch(s), thousands.MatchString(s)
	switch {
	case whole != nil && grouped:
		return "", fmt.Errorf("%q could be %s or %[2]s000: %s", s, whole[1], advice)
	case whole != nil:
		return whole[1], nil
	case grouped:
		return nonDigit.ReplaceAllString(s, ""), nil
	}
	m := exponent.FindStringSubmatch(s)
	if m == nil {
		return s, nil
	}
	places, _ := strconv.Atoi(m[3])
	fraction := m[2]
	switch {
	case len(fraction) < places:
		return "", fmt.Errorf("%.40q may have been rounded: %s", s, advice)
	case strings.Trim(fraction[places:], "0") == "":
		return m[1] + fraction[:places], nil
	}
	return s, nil
}
