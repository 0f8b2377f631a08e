package codec

import (
	"sync"
	"time"

	"github.com/tinylib/msgp/msgp"
)

// appendTime keeps the location, which MessagePack's own timestamp and time.Time's marshalling lose.
func appendTime(data []byte, t time.Time) []byte {
	_, offset := t.Zone()
	data = msgp.AppendInt(msgp.AppendInt64(msgp.AppendArrayHeader(data, 4), t.Unix()), t.Nanosecond())
	return msgp.AppendString(msgp.AppendInt(data, offset), t.Location().String())
}

// time reads a time. If this machine lacks its location, or has other rules for it, it keeps its offset.
func (d *decoder) time() time.Time {
	d.list(4)
	t := time.Unix(next(d, msgp.ReadInt64Bytes), next(d, msgp.ReadInt64Bytes))
	offset, name := next(d, msgp.ReadIntBytes), next(d, msgp.ReadStringBytes)
	if place := location(name); place != nil {
		if _, here := t.In(place).Zone(); here == offset {
			return t.In(place)
		}
	}
	return t.In(time.FixedZone(name, offset))
}

// locations holds those that exist, so that its size has a bound.
var locations sync.Map // name → *time.Location

func location(name string) *time.Location {
	if known, ok := locations.Load(name); ok {
		return known.(*time.Location)
	}
	place, err := time.LoadLocation(name)
	if err != nil || name == "" { // which LoadLocation takes for UTC
		return nil
	}
	locations.Store(name, place)
	return place
}
