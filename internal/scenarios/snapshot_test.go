package scenarios

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"

	"github.com/corral/corral/internal/scenarios/rig"
)

// snapshot is a namespace's data in Redis, and what the build that wrote it answered from it.
// It is moved in time by what docs/format.md says, and by none of corral's own code.
type snapshot struct {
	Namespace string
	// Taken is on Redis's clock.
	Taken time.Time
	// Entries has the keys without their namespace.
	Entries map[string]snapshotEntry
	Log     map[string]string
	Records []snapshotRecord
	Answers map[string]answer
}

type (
	snapshotEntry struct {
		TTL   time.Duration
		Value []byte
	}
	snapshotRecord struct {
		ID    string
		Value []byte
	}
	answer struct {
		Status int
		Header http.Header
		Body   []byte
	}
)

// result returns what a Redis command gave, or ends the test.
func result[T any](t *testing.T, cmd interface{ Result() (T, error) }) T {
	t.Helper()
	value, err := cmd.Result()
	rig.Must(t, err)
	return value
}

func takeSnapshot(t *testing.T, namespace string, answers map[string]answer) snapshot {
	ctx, client, log := t.Context(), rig.Redis.Client(), namespace+":{log}"
	defer func() { _ = client.Close() }()
	s := snapshot{
		Namespace: namespace, Taken: result(t, client.Time(ctx)).UTC(), Entries: map[string]snapshotEntry{},
		Log: result(t, client.HGetAll(ctx, log)), Answers: answers,
	}
	for _, key := range result(t, client.Keys(ctx, namespace+":*")) {
		if !strings.HasPrefix(key, log) {
			s.Entries[strings.TrimPrefix(key, namespace)] = snapshotEntry{result(t, client.PTTL(ctx, key)), []byte(result(t, client.Get(ctx, key)))}
		}
	}
	for _, message := range result(t, client.XRange(ctx, log+":records", "-", "+")) {
		s.Records = append(s.Records, snapshotRecord{message.ID, []byte(message.Values["r"].(string))})
	}
	return s
}

// save refuses to replace a file, because what a release wrote never changes.
func (s snapshot) save(t *testing.T, path string) {
	text, err := json.MarshalIndent(s, "", "\t")
	rig.Must(t, err)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	rig.Must(t, err)
	_, err = file.Write(append(text, '\n'))
	rig.Must(t, err)
	rig.Must(t, file.Close())
}

// restore puts the data in a new namespace, as if this server had been given it a second ago.
func (s snapshot) restore(t *testing.T) (namespace string) {
	ctx, client := t.Context(), rig.Redis.Client()
	defer func() { _ = client.Close() }()
	namespace = rand.Text()
	log, shift := namespace+":{log}", result(t, client.Time(ctx)).Sub(s.Taken)-time.Second
	for key, e := range s.Entries {
		rig.Equal(t, "the checksum of "+key, binary.LittleEndian.Uint64(e.Value[4:]), entrySum(s.Namespace+key, e.Value))
		result(t, client.Set(ctx, namespace+key, shiftEntry(namespace+key, e.Value, shift), e.TTL))
	}
	for _, record := range s.Records {
		parts := bytes.SplitN(record.Value, []byte(" "), 4)
		parts[2] = []byte(shiftMicroseconds(t, string(parts[2]), shift))
		result(t, client.XAdd(ctx, &redis.XAddArgs{Stream: log + ":records", ID: record.ID, Values: []any{"r", bytes.Join(parts, []byte(" "))}}))
	}
	primary := "" // as the released build notes it of a server that does not say
	if id := regexp.MustCompile(`master_replid:(\w+)`).FindStringSubmatch(client.Info(ctx, "replication").Val()); id != nil {
		primary = id[1]
	}
	result(t, client.HSet(ctx, log, s.Log))
	result(t, client.HSet(ctx, log, "primary", primary, "born", shiftMicroseconds(t, s.Log["born"], shift)))
	return namespace
}

func shiftMicroseconds(t *testing.T, text string, shift time.Duration) string {
	n, err := strconv.ParseInt(text, 10, 64)
	rig.Must(t, err)
	return strconv.FormatInt(n+shift.Microseconds(), 10)
}

func entrySum(key string, value []byte) uint64 { return xxh3.Hash(value[12:]) ^ xxh3.HashString(key) }

// shiftEntry changes when an entry's run ended, which is the ninth number of its head, and seals it for a key.
func shiftEntry(key string, value []byte, shift time.Duration) []byte {
	at := 16
	for range 8 {
		_, size := binary.Uvarint(value[at:])
		at += size
	}
	ended, size := binary.Uvarint(value[at:])
	shifted := slices.Concat(value[:at], binary.AppendUvarint(nil, ended+uint64(shift)), value[at+size:])
	binary.LittleEndian.PutUint32(shifted[12:], binary.LittleEndian.Uint32(value[12:])+uint32(len(shifted)-len(value)))
	binary.LittleEndian.PutUint64(shifted[4:], entrySum(key, shifted))
	return shifted
}
