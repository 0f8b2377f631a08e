// Package purge keeps promise "purged means gone". Purges go into one capped
// log in Redis. Every instance follows it into an Index, against which entries
// are checked as they are used, so a purge never has to find them.
package purge

import (
	"encoding/binary"
	"slices"
	"strconv"
	"strings"
	"time"
)

// record is one append to the log. Its subjects have the sequence numbers that end at seq.
type record struct {
	epoch, seq uint64
	time       time.Duration // Redis's, since 1970
	origin     string        // the instance to confirm to
	ticket     string        // that instance's name for the purge
	subjects   []Subject
}

// withFallback returns subjects as a record holds them. See Finer.
func withFallback(subjects []Subject) []Subject {
	if slices.Contains(subjects, Finer) {
		return append(slices.Clip(subjects), Everything)
	}
	return subjects
}

// recordBody is the part of a record that its origin writes; append.lua adds the rest.
func recordBody(origin, ticket string, subjects []Subject) []byte {
	body := []byte(origin + " " + ticket + " ")
	for _, s := range subjects {
		body = binary.LittleEndian.AppendUint64(body, s)
	}
	return body
}

func parseRecord(text string) (r record, ok bool) {
	parts := strings.SplitN(text, " ", 6)
	if len(parts) != 6 || len(parts[5])%8 != 0 {
		return r, false
	}
	numbers, ok := parseNumbers(parts[:3])
	if !ok || numbers[1] < uint64(len(parts[5])/8) {
		return r, false
	}
	r = record{epoch: numbers[0], seq: numbers[1], time: microseconds(numbers[2]), origin: parts[3], ticket: parts[4]}
	for b := []byte(parts[5]); len(b) > 0; b = b[8:] {
		r.subjects = append(r.subjects, binary.LittleEndian.Uint64(b))
	}
	if slices.Contains(r.subjects, Finer) {
		r.subjects[len(r.subjects)-1] = Finer // in the place of withFallback's Everything
	}
	return r, true
}

// follows returns the sequence number just before the record's first.
func (r record) follows() uint64 { return r.seq - uint64(len(r.subjects)) }

func parseNumbers(texts []string) ([]uint64, bool) {
	numbers := make([]uint64, len(texts))
	for i, text := range texts {
		var err error
		if numbers[i], err = strconv.ParseUint(text, 10, 64); err != nil {
			return nil, false
		}
	}
	return numbers, true
}

func microseconds(n uint64) time.Duration { return time.Duration(n) * time.Microsecond }
