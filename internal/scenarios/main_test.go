package scenarios

import (
	"testing"

	"github.com/corral/corral/internal/scenarios/rig"
	"github.com/corral/corral/middleware"
)

type (
	options = middleware.Options
	policy  = middleware.Policy
)

func TestMain(m *testing.M) { rig.Main(m) }
