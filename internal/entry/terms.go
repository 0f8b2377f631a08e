package entry

import (
	"slices"
	"strconv"
)

// Terms is what an entry records of the run that made it. An entry may have none.
type Terms struct {
	// Asked names the context keys that the run asked for and that are not
	// shared, sorted. A name stands once for each key that has it.
	Asked []string
	// Accept is a digest of the request's Accept. It is never 0 in a response with terms.
	Accept uint64
	// Control holds the lines of corral's own control field, which a 304 may omit.
	Control []string
	// Client holds a digest of each of some request headers, under Shadow or Verify.
	Client []string
	// Targeted is set if a targeted field gave the lifetime.
	Targeted bool
	// Unsettled is set if the run may have read what a purge had outdated.
	Unsettled bool
}

// termsField carries the terms as the deletion of a field that no response can
// have, so that they mean nothing to a reader that does not know them.
const termsField = "corral terms"

// Each of the field's values begins with a letter that says what it is.
const (
	askedTerm     = "k"
	acceptTerm    = "a"
	controlTerm   = "c"
	clientTerm    = "h"
	targetedTerm  = "t"
	unsettledTerm = "u"
)

func (t *Terms) appendField(fields []Field) []Field {
	var values []string
	for _, name := range t.Asked {
		values = append(values, askedTerm+name)
	}
	if t.Accept != 0 {
		values = append(values, acceptTerm+strconv.FormatUint(t.Accept, 36))
	}
	for _, line := range t.Control {
		values = append(values, controlTerm+line)
	}
	for _, digest := range t.Client {
		values = append(values, clientTerm+digest)
	}
	if t.Targeted {
		values = append(values, targetedTerm)
	}
	if t.Unsettled {
		values = append(values, unsettledTerm)
	}
	if values == nil {
		return fields
	}
	return append(slices.Clip(fields), Field{Delete, termsField, values})
}

// cutField reads the terms, and returns the other fields.
func (t *Terms) cutField(fields []Field) []Field {
	i := slices.IndexFunc(fields, func(f Field) bool { return f.Op == Delete && f.Name == termsField })
	if i < 0 {
		return fields
	}
	for _, value := range fields[i].Values {
		letter := value[:min(1, len(value))]
		switch text := value[len(letter):]; letter {
		case askedTerm:
			t.Asked = append(t.Asked, text)
		case acceptTerm:
			t.Accept, _ = strconv.ParseUint(text, 36, 64)
		case controlTerm:
			t.Control = append(t.Control, text)
		case clientTerm:
			t.Client = append(t.Client, text)
		case targetedTerm:
			t.Targeted = true
		case unsettledTerm:
			t.Unsettled = true
		}
	}
	return fields[:i]
}
