package day

import (
	"context"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
)

// aside caches every row as JSON with rueidisaside, in Redis and in its client-side cache, and a write
// deletes the row's key. It has no batches, so the shop adds them: one MGetCache for a page's rows, and
// one query for those that it then has to load. What Redis cannot give comes from the database.
func aside(p *pod) error {
	client, err := rueidisaside.NewClient(rueidisaside.ClientOption{
		ClientTTL:    2 * time.Second, // as corral's LockTTL, so that a dead pod's locks end as soon
		ClientOption: rueidis.ClientOption{InitAddress: []string{p.network.Addr}, ForceSingleClient: true, DisableRetry: true},
	})
	if err != nil {
		return err
	}
	p.release = client.Close
	p.shop.read = rowCache{client, p.shop.db, p.lifetime}.read
	p.shop.changed = p.insisting(func(ctx context.Context, r row) error { return client.Del(ctx, r.String()) })
	p.Handler = p.shop.routes(uncached, uncached)
	return nil
}

type rowCache struct {
	client   rueidisaside.CacheAsideClient
	db       *database
	lifetime time.Duration
}

func (c rowCache) read(ctx context.Context, rows []row) (map[row]record, error) {
	keys := make([]string, len(rows))
	for i, r := range rows {
		keys[i] = r.String()
	}
	cached, err := rueidis.MGetCache(c.client.Client(), ctx, c.lifetime, keys)
	if err != nil {
		return c.db.read(ctx, rows)
	}
	texts, loads := make([]string, len(rows)), batcher{db: c.db}
	var misses sync.WaitGroup
	for i, r := range rows {
		message := cached[keys[i]]
		if texts[i], err = message.ToString(); err == nil && !strings.HasPrefix(texts[i], rueidisaside.PlaceholderPrefix) {
			continue
		}
		misses.Go(func() {
			// After an error the text is the loaded row, or else does not decode.
			texts[i], _ = c.client.Get(ctx, c.lifetime, keys[i], func(ctx context.Context, _ string) (string, error) {
				text, err := json.Marshal(loads.load(ctx, r, len(rows) > 1))
				return string(text), err
			})
		})
	}
	misses.Wait()
	found := make(map[row]record, len(rows))
	var lacking []row
	for i, r := range rows {
		var decoded record
		if json.Unmarshal([]byte(texts[i]), &decoded) != nil {
			lacking = append(lacking, r)
		}
		found[r] = decoded
	}
	if len(lacking) == 0 {
		return found, nil
	}
	loaded, err := c.db.read(ctx, lacking)
	maps.Copy(found, loaded)
	return found, err
}

// batcher joins the loads that begin within a millisecond into one query, as a dataloader does.
type batcher struct {
	db      *database
	mu      sync.Mutex
	waiting []row
	query   func() map[row]record
}

func (b *batcher) load(ctx context.Context, r row, othersMayCome bool) record {
	b.mu.Lock()
	if b.waiting == nil {
		b.query = sync.OnceValue(func() map[row]record {
			if othersMayCome {
				time.Sleep(time.Millisecond)
			}
			b.mu.Lock()
			rows := b.waiting
			b.waiting = nil
			b.mu.Unlock()
			found, _ := b.db.read(ctx, rows) // the model never fails
			return found
		})
	}
	b.waiting = append(b.waiting, r)
	query := b.query
	b.mu.Unlock()
	return query()[r]
}
