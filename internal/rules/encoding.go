package rules

import (
	"net/http"
	"net/textproto"
	"strings"
)

// Coding is one of the forms in which a body is kept.
type Coding uint8

// The codings, from least to most preferred at equal quality.
const (
	Identity Coding = iota
	Gzip
	Zstd
	// Codings is their number.
	Codings
)

// String returns the coding's name in HTTP.
func (c Coding) String() string { return [Codings]string{"identity", "gzip", "zstd"}[c] }

// Encoded reports whether a response declares a content coding.
func Encoded(h http.Header) bool {
	for coding := range Members(h["Content-Encoding"]) {
		if !strings.EqualFold(coding, "identity") {
			return true
		}
	}
	return false
}

// Negotiate picks the coding that an Accept-Encoding field likes best.
func Negotiate(lines []string) Coding {
	const unnamed = -1
	qualities, others := [Codings]int{unnamed, unnamed, unnamed}, 0
	for member := range Members(lines) {
		name, parameter, _ := strings.Cut(member, ";")
		switch strings.ToLower(textproto.TrimString(name)) {
		case "identity":
			qualities[Identity] = quality(parameter)
		case "gzip", "x-gzip":
			qualities[Gzip] = quality(parameter)
		case "zstd":
			qualities[Zstd] = quality(parameter)
		case "*":
			others = quality(parameter)
		}
	}
	best, bestQuality := Identity, 1
	for coding, q := range qualities {
		// "*" stands for gzip and identity only: a client that names nothing may predate zstd.
		if q == unnamed && (Coding(coding) != Zstd || qualities[Gzip] == 0) {
			q = others
		}
		if q >= bestQuality {
			best, bestQuality = Coding(coding), q
		}
	}
	return best
}

// quality reads "q=0.5" in thousandths. A malformed weight refuses the coding.
func quality(parameter string) int {
	if parameter == "" {
		return 1000
	}
	name, value, _ := strings.Cut(parameter, "=")
	whole, fraction, _ := strings.Cut(textproto.TrimString(value), ".")
	q, ok := parseDigits(whole+(fraction + "000")[:3], 1000)
	if !ok || !strings.EqualFold(textproto.TrimString(name), "q") {
		return 0
	}
	return int(q)
}
