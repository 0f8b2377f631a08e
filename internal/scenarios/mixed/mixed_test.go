package mixed

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/corral/corral/internal/scenarios/rig"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first world's seed")
	worlds    = flag.Uint64("worlds", 20, "how many worlds to try")
	duration  = flag.Duration("for", 0, "try worlds for this long, instead of a number of them")
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestEveryAnswerIsOneThatTheHandlerGaveAndNothingIsLeft(t *testing.T) {
	began, reasons := time.Now(), map[string]int{}
	var tried uint64
	for ; time.Since(began) < *duration || *duration == 0 && tried < *worlds; tried++ {
		seed := *firstSeed + tried
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			running := goleak.IgnoreCurrent()
			t.Cleanup(func() { wantNoGoroutines(t, running) }) // after the fleet's own clean-up
			w := drawWorld(seed)
			defer func() {
				if t.Failed() {
					t.Log(w)
				}
			}()
			trial := start(t, w)
			trial.storm()
			trial.judge(reasons)
			trial.wantNothingHeld()
			trial.wantOneRunForEachChange()
			trial.wantEverySlotFree()
		})
	}
	t.Logf("%d worlds in %v; answers by reason: %v", tried, time.Since(began).Round(time.Second), reasons)
}

func wantNoGoroutines(t *testing.T, running goleak.Option) {
	for deadline := time.Now().Add(rig.Patience); ; {
		err := goleak.Find(running)
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
