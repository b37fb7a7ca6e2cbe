package main

import (
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/egressbox/egressbox/internal/testkit/registrytest"
	"github.com/egressbox/egressbox/internal/testkit/testnet"
)

// The packages form a tree, so that npm learns of them level by level.
const dependenciesEach, filesEach, linesEach = 7, 10, 100

// npmInstall times the whole command, on a disk, with no lock file and an empty cache.
func npmInstall(packages int) measurement {
	var u *testnet.User
	return func(b *bench, c contestant) ([]float64, error) {
		if u == nil {
			claimHost(b.t, registryHost).HTTPS(443, registryOf(b.t, packages))
			u = testnet.NewUserOnDisk(b.t, testnet.Ordinary).WithEnv("NODE_EXTRA_CA_CERTS=" + testnet.CABundle)
			u.WriteSettings(egressboxSettings(0))
			u.WriteFile("package.json", "{"+manifestOf(0, packages)+"}")
		}
		args := strings.Fields("npm install --no-audit --no-fund --no-update-notifier --no-package-lock --cache cache --registry https://" + registryHost)
		if c.route == straight {
			args = append(args, "--noproxy", registryHost)
		}
		args = c.around(args...)
		cmd, started := u.Command(args[0], args[1:]...), time.Now()
		output, err := cmd.CombinedOutput()
		taken := milliseconds(started)
		if err != nil || !strings.Contains(string(output), fmt.Sprintf("added %d packages", packages)) {
			return nil, errors.Join(err, fmt.Errorf("npm said: %s", output))
		}
		return []float64{taken}, errors.Join(os.RemoveAll(u.Path("node_modules")), os.RemoveAll(u.Path("cache")))
	}
}

// manifestOf returns the members of a package.json. Number 0 is the project.
func manifestOf(number, packages int) string {
	needs := map[string]string{}
	for child := number*dependenciesEach + 1; child <= min((number+1)*dependenciesEach, packages); child++ {
		needs[fmt.Sprint("package", child)] = "^1.0.0"
	}
	dependencies, _ := json.Marshal(needs) // strings always encode
	return fmt.Sprintf(`"name": "package%d", "version": "1.0.0", "dependencies": %s`, number, dependencies)
}

func registryOf(t testnet.T, packages int) registrytest.Files {
	served, random := registrytest.Files{}, rand.New(rand.NewPCG(1, 1))
	for number := 1; number <= packages; number++ {
		manifest := manifestOf(number, packages)
		contents := registrytest.Files{"package/package.json": "{" + manifest + "}"}
		for file := range filesEach {
			var code strings.Builder
			for line := range linesEach {
				fmt.Fprintf(&code, "exports.value%d = '%016x';\n", line, random.Uint64())
			}
			contents[fmt.Sprintf("package/lib/%d.js", file)] = code.String()
		}
		name, tarball := fmt.Sprint("package", number), registrytest.Tarball(t, contents)
		path, sum := "/"+name+"/-/"+name+"-1.0.0.tgz", sha512.Sum512([]byte(tarball))
		served[path] = tarball
		served["/"+name] = fmt.Sprintf(
			`{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": {%s, "dist": {"tarball": %q, "integrity": "sha512-%s"}}}}`,
			name, manifest, "https://"+registryHost+path, base64.StdEncoding.EncodeToString(sum[:]))
	}
	return served
}
