package engine

// Health is the engine's present state. Its fields mean what middleware.Stats' do.
type Health struct {
	HasRedis, BreakerOpen, Offline      bool
	RedisProblems                       []string
	PurgeBacklog, MemoryEntries         int
	Waiting, MemoryBytes, InFlightBytes int64
}

// Health returns the present state.
func (e *Engine) Health() Health {
	h := Health{
		Offline: e.log.Following() && !e.log.Trusted(e.Now()), PurgeBacklog: e.log.Backlog(),
		Waiting: e.waiting.Load(), InFlightBytes: e.Budget.Used(),
	}
	if e.link != nil {
		h.HasRedis, h.BreakerOpen, h.RedisProblems = true, !e.link.Healthy(), e.link.Problems()
	}
	if e.memory != nil {
		_, notes := e.notes.Size()
		h.MemoryEntries, h.MemoryBytes = e.memory.Size()
		h.MemoryBytes += notes
	}
	return h
}
