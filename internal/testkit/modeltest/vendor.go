// Package modeltest stands in for the sign-in servers and model APIs of coding agents.
//
// Its model calls one tool for a prompt that holds RUN<<command>> or READ<<path>>, and then says
// "result: ", the tool's result, and [Done]. Its refresh tokens work once, as the real ones do.
package modeltest

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
)

// Key is an API key that every model API takes. Copilot looks at its form.
const Key = "github_pat_standin0123456789abcdefghij"

// CopilotModel is the only one that Copilot is offered.
const CopilotModel = "gpt-5-mini"

// Secret is in every token.
const Secret = "SECRET0PART"

// Hosts are those that a [Vendor] serves.
var Hosts = []string{
	"api.anthropic.com", "platform.claude.com", "claude.ai", "api.openai.com", "auth.openai.com", "chatgpt.com",
	"generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com",
	"github.com", "api.github.com", "api.githubcopilot.com", "api.individual.githubcopilot.com",
}

// A Vendor is a handler for all of [Hosts]. Its zero value is ready.
type Vendor struct {
	mu sync.Mutex
	// accounts are by the tokens that are good now.
	accounts         map[string]string
	issued, renewals int
	lifetime         time.Duration
	prompts          strings.Builder
	served           []string
}

// SetLifetime holds for the tokens that are issued from now on. The default is a day.
func (v *Vendor) SetLifetime(lifetime time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lifetime = lifetime
}

// Renewals counts the refresh tokens that were spent.
func (v *Vendor) Renewals() int {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.renewals
}

// Take returns all that has gone to a model since the last call, and the accounts that it was sent under.
func (v *Vendor) Take() (prompts string, accounts []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	prompts, accounts = v.prompts.String(), slices.Compact(v.served)
	v.prompts, v.served = strings.Builder{}, nil
	return prompts, accounts
}

// HasPrompts reports whether [Vendor.Take] would return any.
func (v *Vendor) HasPrompts() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.prompts.Len() > 0
}

type object = map[string]any

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (v *Vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	defer v.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	place, account := r.Host+r.URL.Path, v.accountOf(r)
	switch {
	case strings.HasSuffix(place, "/token") && r.Method == http.MethodPost, place == "github.com/login/oauth/access_token":
		v.issue(w, r, body)
	case place == "github.com/login/device/code":
		reply(w, http.StatusOK, object{"device_code": "first", "user_code": "ABCD-1234", "verification_uri": "https://github.com/login/device", "expires_in": 900, "interval": 1})
	case strings.HasSuffix(place, "/hello"):
		reply(w, http.StatusOK, object{})
	case account == "":
		reply(w, http.StatusUnauthorized, object{"type": "error", "error": object{"type": "authentication_error", "message": "no such token"}})
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired) // Codex goes on without
	case answerAsModel(w, r, body):
		v.prompts.Write(body)
		v.served = append(v.served, account)
	default:
		describeAccount(w, r, account)
	}
}

func (v *Vendor) accountOf(r *http.Request) string {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if slices.Contains([]string{token, r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key")}, Key) {
		return "key"
	}
	return v.accounts[token]
}

// issue takes a code for the name of the account.
func (v *Vendor) issue(w http.ResponseWriter, r *http.Request, body []byte) {
	var asked struct {
		Code         string `json:"code"`
		RefreshToken string `json:"refresh_token"`
	}
	if json.Unmarshal(body, &asked) != nil {
		form, _ := url.ParseQuery(string(body))
		asked.Code, asked.RefreshToken = form.Get("code")+form.Get("device_code"), form.Get("refresh_token")
	}
	account := asked.Code
	if asked.RefreshToken != "" {
		if account = v.accounts[asked.RefreshToken]; account != "" {
			v.renewals++
		}
		delete(v.accounts, asked.RefreshToken)
	}
	if account == "" {
		reply(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	if v.issued++; v.accounts == nil {
		v.accounts = map[string]string{}
	}
	lifetime := v.lifetime
	if lifetime == 0 {
		lifetime = 24 * time.Hour
	}
	claims, _ := json.Marshal(object{
		"email": account + "@example.com", "exp": time.Now().Add(lifetime).Unix(),
		"https://api.openai.com/auth": object{"chatgpt_account_id": account, "chatgpt_plan_type": "plus", "chatgpt_user_id": account},
	})
	encode := base64.RawURLEncoding.EncodeToString
	jwt := encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
	kind := map[string]string{"platform.claude.com": "sk-ant-oat01-", "auth.openai.com": jwt, "oauth2.googleapis.com": "ya29.", "github.com": "gho_"}[r.Host]
	access, refresh := fmt.Sprintf("%s%sa%d", kind, Secret, v.issued), fmt.Sprintf("%sr%d", Secret, v.issued)
	v.accounts[access], v.accounts[refresh] = account, account
	tokens := object{"access_token": access, "token_type": "Bearer", "scope": "user:inference user:profile"}
	if r.Host != "github.com" {
		tokens["refresh_token"], tokens["id_token"], tokens["expires_in"] = refresh, jwt+Secret, lifetime.Seconds()
		tokens["account"], tokens["organization"] = object{"uuid": account, "email_address": account + "@example.com"}, object{"uuid": "team"}
	}
	reply(w, http.StatusOK, tokens)
}

// describeAccount answers what the agents ask before their first prompt.
func describeAccount(w http.ResponseWriter, r *http.Request, account string) {
	email := account + "@example.com"
	model := object{
		"id": CopilotModel, "name": CopilotModel, "vendor": "OpenAI", "object": "model", "version": CopilotModel, "model_picker_enabled": true, "is_chat_default": true, "policy": object{"state": "enabled"},
		"supported_endpoints": []string{"/chat/completions"},
		"capabilities": object{
			"type": "chat", "object": "model_capabilities", "tokenizer": "o200k_base", "family": CopilotModel, "supports": object{"tool_calls": true, "streaming": true},
			"limits": object{"max_prompt_tokens": 128000, "max_context_window_tokens": 128000, "max_output_tokens": 16000},
		},
	}
	answer, isKnown := map[string]object{
		"/api/oauth/profile":               {"account": object{"uuid": account, "email": email, "has_claude_max": true}, "organization": object{"uuid": "team", "organization_type": "claude_max"}},
		"/api/oauth/claude_cli/roles":      {"organization_role": "admin"},
		"/tokeninfo":                       {"email": email, "expires_in": 3600, "scope": "openid"},
		"/oauth2/v2/userinfo":              {"email": email},
		"/v1internal:loadCodeAssist":       {"currentTier": object{"id": "standard-tier"}, "cloudaicompanionProject": "project"},
		"/backend-api/wham/accounts/check": {"accounts": []object{{"id": account, "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}}},
		"/user":                            {"login": account, "id": 1},
		"/copilot_internal/user":           {"login": account, "chat_enabled": true, "copilot_plan": "individual", "endpoints": object{"api": "https://api.individual.githubcopilot.com"}},
		"/models":                          {"data": []object{model}},
	}[r.URL.Path]
	if !isKnown {
		reply(w, http.StatusNotFound, object{"error": object{"message": "the stand-in lacks this"}})
		return
	}
	reply(w, http.StatusOK, answer)
}
