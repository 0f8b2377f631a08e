package reason

// Help says in plain sentences what a reason means, and what to do about it, if anything.
type Help struct{ Meaning, Mend string }

// Help returns the reason's help. The tables of docs/operations.md are tested against it.
func (c Code) Help() Help { return help[c] }

var help = [Count]Help{
	Memory:         {"A fresh copy in this instance's memory answers.", ""},
	Redis:          {"A fresh copy in Redis answers.", ""},
	Collapsed:      {"The request waits for another's run, and shares its result.", ""},
	Refreshing:     {"An expired copy answers, while a refresh runs.", ""},
	StaleIfError:   {"An expired copy answers in place of a failure.", "Find out why the handler fails."},
	MaxStale:       {"An expired copy answers, as the request allows.", ""},
	StaleIfOffline: {"A copy answers that a purge may have named unheard, within `StaleIfOffline`.", "See that Redis can be reached."},

	Cold: {"Nothing is stored under the request's key: it is new, or has left the cache.",
		"If that is frequent, look for keys that differ needlessly: `IgnoreQuery`, `IgnoreHeaders`, `IgnoreHost`, a wide `Vary`."},
	Expired:     {"The copy is past its lifetime.", "Set `StaleWhileRevalidate`, so that nobody waits for the run."},
	Purged:      {"A purge or a write has named the copy.", "If that is frequent, use narrower tags."},
	Unvouched:   {"The purge log no longer reaches back to the copy, or was lost.", "Raise `PurgeLogSize`, and check Redis for evictions and failovers."},
	Unreadable:  {"The value in Redis is damaged or foreign, and is replaced.", "Give corral its own `Namespace`."},
	Reload:      {"The request's `Cache-Control` refuses the copy.", "Turn `ClientControl` off."},
	Revalidated: {"The copy had expired, and the handler renewed it with a 304.", ""},
	RedisDown:   {"Redis or the purge log cannot be used, so each instance runs the handler for itself.", "See the log for the cause. `StaleIfOffline` keeps copies in use meanwhile."},
	FirstRun:    {"This instance must run the route once, to learn the context keys that the copy depends on.", ""},
	Verify:      {"`Policy.Verify` has chosen this hit, and its run cannot go to the background.", "Set `BackgroundRefresh`, if the request's values outlive it."},

	Private:     {"The response, or outer middleware, says `private`.", forBrowsers},
	NoStore:     {"The response or the request says `no-store`, or the handler calls `NoStore`.", forBrowsers},
	NoCache:     {"The response says `no-cache`, or its lifetime is 0 or malformed, and it has no validator.", forBrowsers},
	SetCookie:   {"The handler or some middleware sets a cookie.", "Set it on another route, or outside the cache with `Public` or `IgnoreCookies`."},
	Nonce:       {"The body holds the nonce of its `Content-Security-Policy`, or is encoded and may.", "Use hashes in the policy."},
	Redirect:    {"The response is a redirect, and the key tidies or leaves out part of the request's URL.", ""},
	VaryAll:     {"The response says `Vary: *`.", "Name the headers that it depends on."},
	Status:      {"`TTL` does not cover the response's status.", "Set `NotFoundTTL`, or send `Cache-Control`."},
	NoFreshness: {"The response has no lifetime, or arrives expired.", "Set `TTL`."},
	TooLarge:    {"The body is over `MaxBodyBytes`.", "Raise `MaxBodyBytes`."},
	MemoryFull:  {"Large bodies in flight have used up their budget.", "Raise `MemoryBytes`, or give the server a `WriteTimeout`."},
	Stream:      {"The response is a stream, or the request asks for one.", "Send `Content-Length` with a slow download."},
	Trailers:    {"The response has trailers.", ""},
	Partial:     {"The response is a 206, a 416 or a 304.", ""},
	TagLimit:    {"The response has too many tags, or too long a one.", "Use one tag for the whole list."},
	BadGroups:   {"The response's `Cache-Groups` cannot be parsed.", "Quote each group."},
	Nested:      {"An inner corral policy takes over.", ""},
	Unanswered:  {"The handler writes nothing, so outer middleware may answer.", "Write at least a status other than 200, or `Content-Length: 0`."},
	Superseded:  {"A purge named the response while the handler ran.", ""},

	HandlerError: {"The handler answers with a 5xx, or a gin error.", standIn},
	Panic:        {"The handler panics or aborts.", standIn},
	Timeout:      {"`FillTimeout` or the context's deadline passes first.", "Make the handler faster, or raise `FillTimeout`."},
	Incomplete:   {"The body is cut short, or an error follows its first byte.", standIn},
	Overloaded:   {"No `MaxFills` slot comes free within `FillTimeout`.", "Raise `MaxFills`, if the database can take it."},
	ClientGone:   {"The request's context ends first.", ""},
	OnlyIfCached: {"The request asks for a stored copy, and there is none.", ""},

	Method: {"The request's method is not cached.", ""},
	Write:  {"The request is a write, and purges its path if it succeeds.", "For a POST that only reads, set `Methods`."},
	Skip:   {"`Skip` returns true.", ""},
	Credentials: {"The request has a cookie, `Authorization` or another credential, and the response does not say `public`.",
		"Set `Public` if all get the same answer, `Partition` if each user gets their own, or `IgnoreCookies` for cookies that do not matter."},
	ContextValue: {"The handler reads a context value, or a gin key is set, that is not known to be shared.",
		"Add it to `SharedValues` if it is the same for all, or else set `Partition`. The log and `Stats` name it."},
	NoPartition:     {"`Partition` returns an empty string.", "Return a constant for anonymous users."},
	Upgrade:         {"The request switches protocols, or the handler takes the connection.", ""},
	Precondition:    {"The request has `If-Match` or `If-Unmodified-Since`, or is a conditional POST or QUERY.", ""},
	RequestTooLarge: {"The request's URL, headers or body are past a fixed limit.", ""},
	RequestBody:     {"The request is a GET with a body, or its body cannot be read.", "Put the cache before middleware that reads the body."},
	Closed:          {"`Close` has been called.", "Call it after the server has shut down."},
	Shadow:          {"`Policy.Shadow` is set: the handler answered, and the outcome is what the cache would have done.", ""},
}

const (
	forBrowsers = "If that is meant for browsers only, add `Corral-Cache-Control: max-age=60`."
	standIn     = "Mend the handler. With `StaleIfError` the old copy answers meanwhile."
)
