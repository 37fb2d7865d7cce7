package report

import (
	"bytes"
	"fmt"
	"unicode"
	"unicode/utf16"
)

// unprintable is what encoding/json lets through but a terminal acts on, such as C1 controls and direction marks.
func unprintable(r rune) bool { return r > '~' && !unicode.IsPrint(r) }

func escapeUnprintable(encoded []byte, escape func(rune) string) []byte {
	if !bytes.ContainsFunc(encoded, unprintable) {
		return encoded
	}
	var escaped []byte
	for _, r := range string(encoded) {
		if unprintable(r) {
			escaped = append(escaped, escape(r)...)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}

func yamlEscape(r rune) string { return fmt.Sprintf(`\U%08X`, r) }

func jsonEscape(r rune) string {
	if high, low := utf16.EncodeRune(r); high != unicode.ReplacementChar {
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\u%04x`, r)
}
