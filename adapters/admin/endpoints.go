package admin

import (
	"errors"
	"net/http"

	"github.com/corral/corral/middleware"
)

type statsAnswer struct {
	// Instance lets a reader behind a load balancer notice that another instance answered.
	Instance string `json:"instance"`
	middleware.Stats
}

// help explains a reason.
type help struct {
	Meaning string `json:"meaning"`
	Mend    string `json:"mend"`
}

func helpOf(r middleware.Reason) help { return help{r.Meaning(), r.Mend()} }

type instancesAnswer struct {
	Instances []middleware.Instance `json:"instances"`
	// Reasons explains those that the instances' figures name.
	Reasons map[middleware.Reason]help `json:"reasons"`
	// Warning says why the list may lack the others.
	Warning string `json:"warning,omitempty"`
}

type inspectAnswer struct {
	URL string `json:"url"`
	middleware.Explanation
	help
	// Warning says why the list may lack what Redis holds.
	Warning string `json:"warning,omitempty"`
}

func (h *handler) stats(*http.Request) (any, error) {
	return statsAnswer{h.instance, h.cache.Stats()}, nil
}

func (h *handler) instances(r *http.Request) (any, error) {
	instances, err := h.cache.Instances(r.Context())
	if errors.Is(err, middleware.ErrClosed) {
		return nil, err
	}
	answer := instancesAnswer{instances, map[middleware.Reason]help{}, textOf(err)}
	for _, instance := range instances {
		if instance.Stats == nil {
			continue
		}
		for _, route := range instance.Stats.Routes {
			for _, n := range route.Requests {
				answer.Reasons[n.Reason] = helpOf(n.Reason)
			}
		}
	}
	return answer, nil
}

// inspect answers for the likeliest form of the request of which the cache knows anything.
func (h *handler) inspect(r *http.Request) (any, error) {
	probe, err := readProbe(r)
	if err != nil {
		return nil, err
	}
	var answer inspectAnswer
	for i, form := range arrivals(probe, r, r.URL.Query().Get("url")) {
		e, err := h.cache.Explain(form.Request)
		if errors.Is(err, middleware.ErrClosed) {
			return nil, err
		}
		if form.how != "" {
			e.Notes = append(e.Notes, form.how)
		}
		if i == 0 || e.Seen {
			answer = inspectAnswer{probe.URL.String(), e, helpOf(e.Reason), textOf(err)}
		}
		if e.Seen {
			break
		}
	}
	return answer, nil
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
