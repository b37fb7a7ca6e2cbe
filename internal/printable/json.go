package printable

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"
)

// JSON returns a writer for a JSON encoder. It escapes what JSON may leave as it is and a
// terminal would act on, such as U+009B, and so changes no value. No write may split a character.
func JSON(out io.Writer) io.Writer { return jsonWriter{out} }

type jsonWriter struct{ out io.Writer }

// needsEscape leaves out the ASCII controls: an encoder has escaped all but its own line breaks.
func needsEscape(char rune) bool { return char > '~' && !strconv.IsPrint(char) }

func (w jsonWriter) Write(encoded []byte) (int, error) {
	if !bytes.ContainsFunc(encoded, needsEscape) {
		return w.out.Write(encoded)
	}
	var escaped bytes.Buffer
	for _, char := range string(encoded) {
		if !needsEscape(char) {
			escaped.WriteRune(char)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, char) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	if _, err := escaped.WriteTo(w.out); err != nil {
		return 0, err
	}
	return len(encoded), nil
}
