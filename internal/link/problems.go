package link

import (
	"maps"
	"slices"
	"sync"
)

// problems holds what Redis lacks now: a sentence for each topic.
type problems struct {
	mu        sync.Mutex
	sentences map[string]string
}

// Report notes that Redis lacks something, in a sentence that says how to grant
// it. The sentence is logged unless the topic is a problem already.
func (l *Link) Report(topic, sentence string) {
	p := &l.problems
	p.mu.Lock()
	_, known := p.sentences[topic]
	if p.sentences == nil {
		p.sentences = map[string]string{}
	}
	p.sentences[topic] = sentence
	p.mu.Unlock()
	if !known {
		l.Logger.Warn("corral: " + sentence)
	}
}

// Resolve notes that a topic is no longer a problem.
func (l *Link) Resolve(topic string) {
	l.problems.mu.Lock()
	defer l.problems.mu.Unlock()
	delete(l.problems.sentences, topic)
}

// Problems returns what this Redis lacks for corral to keep its promises now.
// Each is one sentence, which says how to grant it.
func (l *Link) Problems() []string {
	l.problems.mu.Lock()
	defer l.problems.mu.Unlock()
	return slices.Sorted(maps.Values(l.problems.sentences))
}
