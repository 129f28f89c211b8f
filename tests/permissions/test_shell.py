import pytest

EVERYDAY = r"""
git status --short --branch
git status --porcelain=v1 -uall
git log --oneline -5
git log -n 3 --stat -p -- src
git log --format='%h %s' --since="2 weeks ago" --author=me
git log --graph --decorate --all --pretty=format:%h
git log -S'needle' --follow src/a.py
git log -L 1,5:src/a.py
git log @{u}..HEAD
git --no-pager diff --cached --name-only
GIT_PAGER=cat git diff -U10 -w
git diff HEAD~1 -- src
git diff HEAD^ HEAD -- . ':!*.lock' ':(exclude)docs'
git diff main...HEAD --stat
git diff HEAD@{1}..HEAD@{0}
git show HEAD:a.py | head -50
git show HEAD@{1}
git show --stat --format= HEAD
git -C src log -1
git -C src/vendored status
git blame -L 10,20 src/a.py
git grep -nE 'a|b' -- '*.py'
git ls-files --others --exclude-standard
git ls-tree -r --name-only HEAD
git cat-file -p HEAD^{tree}
git rev-parse --abbrev-ref HEAD
git rev-list --count main..HEAD
git merge-base main HEAD
git branch -avv
git branch --show-current
git branch --contains HEAD
git tag -l 'v*'
git stash list
git stash show -p stash@{0}
git remote -v
git config --get user.name
git config user.name
git shortlog -sn HEAD
git reflog -5
git worktree list
git describe --tags --always
git --version
command -v go >/dev/null && type -a rg
command ls src
awk -F: -v n=2 'NR>=n && NR<=20 {print $1}' src/a.py
rg -n "foo\(" src -g '*.py'
rg -i --type py -C3 'a|b'
rg -e -x --hidden -g '!*.{js,ts}'
rg --files | head
grep -rn 'x$' . --include=*.py 2>/dev/null
grep -rn foo src --include=*.{ts,tsx}
grep -rnE "^(a|b)$" src
grep -n "a$\|b" src/a.py
grep -A 3 -B3 -5 foo src/a.py
grep -Rn foo docs
grep -c -- -x README.md
grep -rn '~/.ssh' docs
find . -name '*.py' -not -path './.git/*' | sort
find src -type f \( -name '*.py' -o -name '*.js' \) -mtime -1 -print
find . -maxdepth 2 ! -type d -newer README.md
sed -n '10,20p;40p' f
sed -n '/a/,/b/p' f
sed -n 1,+5p f
sed -n '/^def [a-z_]*(/,$p' f
sed -n -e 1p -e '5{p;q}' f
sed -n 's/a\/b/c/gp' f
nl -ba src/a.py | sed -n '1,80p'
wc -l src/*.py
wc -l src/{a,b}.py {src,docs}/*.md
wc -l < README.md
head -n20
head -c 100 README.md
tail -n +5 README.md
tail -20 README.md
cat "app/[id]/x.tsx"
cat app/[id]/x.tsx
cat app/\[id\]/x.tsx
cat -n .env
cat src/linked/docs/a.md
cat ../browser/page.yml
ls
ls -la || true
ls -R docs 2>&1
ls -d */
ls docs/**/*.md
ls nothing* &>/dev/null
stat -c '%s %n' README.md
file src/a.py
diff -u src/a.py src/b.py
diff -r docs src/pkg
diff /dev/null README.md
cut -d: -f1 README.md | sort -u | uniq -c | sort -rn -k1,1
tr -d '\r' < README.md
echo "--- a ---"; echo ===; echo done >&2
grep -q a README.md; echo "exit $?"
pwd && which python3
cd src && cat ../README.md
cd src; cd pkg; cat ../../README.md
cd src || exit 1
cat "café $ 5.txt"
ls # it's a comment; rm x
test -f README.md && echo yes || echo no
[ -d src -a ! -e src/new ] && ls src
printf '%s\n' a b; printf -- '--- %-20s %d\n' a $?
jq -r --arg k a '.env[$k], .include' README.md
basename src/a.py .py; dirname src/a.py; realpath src; readlink -f src
du -sh src/pkg docs
tree -L 2 -I node_modules -a docs
od -An -tx1 README.md; xxd -l 64 README.md
cmp -s src/a.py src/b.py
date -u +%F; uname -sm
sha256sum src/*.py; md5sum README.md
""".strip().splitlines()
SEVERAL_LINES = ["# look\nls\n\ngit status\n", "git log \\\n  --oneline |\n  head", "ls &&\n  pwd;", "echo 'a\nb'"]
SEVERAL_LINES += ["cat <<'EOF' | wc -l\n$(rm a) > b\n\tEOF\nEOF\nls", "cat <<-EOF\n\ta > b\n\tEOF"]

NOT_UNDERSTOOD = r"""
command ./deploy
command -p ./deploy
awk '{print > "made"}' src/a.py
awk 'BEGIN {system("./deploy")}'
awk 'BEGIN {"./deploy" | getline}'
awk 'BEGIN {ARGV[1] = "../outside/note.txt"} 1' src/a.py
awk -f src/a.py README.md
awk -v ARGC=1 1
cat $FILE
cat "${FILE}"
cat $(echo a)
cat "`echo a`"
cat $'a'
cat $"a"
cat $[1]
cat {a}b,c}
cat a{1..3}
cat {a,{b,c}}
cat {,a}
cat {a,b}{a,b}{a,b}{a,b}{a,b}{a,b}
cat <{a,b}
{cat,a}
cat ~nobody/a
cat a=~/notes.txt
cat =ls
cat [[:alpha:]]*
cat <(ls)
cat <<< a
cat 'a
cat a\
cat $?
echo $?/*
echo {PATH}>/dev/null
ls &
ls |
ls ;; ls
(ls)
{ ls; }
ls 3>/dev/null
ls 2>&0
PATH=. ls
PATH=.; ls
GIT_PAGER=./x git log
./ls
/bin/cat README.md
env ls
ls | xargs cat
cat --unknown README.md
sort --out=x README.md
sort -ro x README.md
sort --compress-program=sh README.md
sort -T docs README.md
uniq README.md x
uniq src/*.py
wc --files0-from=README.md
file -f README.md
file -C
tail -f README.md
ls -RL
rg --pre sh a
rg -z a
cd dash && rg a *
grep * README.md
head -n src/*.py
find . -delete
find . -exec cat {} +
find . -fprint x
find -L .
find . -follow
find . -name *.md
sed -n 'w x' README.md
sed -n '1e ls' README.md
sed -n 'p;r ../outside/note.txt' README.md
sed -n 's/a/b/w x' README.md
sed -n 's/a/b/e' README.md
sed -n '/[/]/p' README.md
sed -n -e p -e 'w x' README.md
sed -f x README.md
git diff --output=x
git log --outp=x
git diff --no-index a b
git diff --ext-diff
git show --textconv
git cat-file --text HEAD:a
git diff -Ox
git grep -Osh a
git blame --contents x a
git -c core.pager=sh log
git --git-dir=bare log
git --exec-path=. log
git log --help
git stash list -- --output=x
git branch new
git branch -D main
git tag v1
git stash
git stash pop
git 'stash list'
git remote add a b
git remote show origin
git reflog expire --all
git config a.b c
git config a.b --get
git config --file x --list
git checkout .
git
git -C bare log
cd bare/objects && git log
git -C ../browser log
cd
cd -
cd s*
cd src/linked/out/.. && ls
cd src | cat
CI=1 cd src; ls
test -v 'a[$(ls)]'
printf -v PATH .
printf %n PATH
jq -n env
jq -n '$ ENV'
jq -n 'import "../outside/a" as $a; $a'
jq --rawfile a ../outside/note.txt -n .
tree -Lo 1 x
xxd README.md x
xxd README.md -p
date 01010000
date -f README.md
du -L src
sha256sum -c README.md
""".strip().splitlines()

OUTSIDE_READS = r"""
cat ../outside/note.txt
cat {README.md,../outside/note.txt}
cat ~/notes.txt
cat src/linked/note
cat src/linked/n*
cat src/linked/out/../note.txt
cat < src/linked/note
cat -- README.md ../outside/note.txt
ls ..
echo ../*
echo src/linked/out/*
grep -e a ../outside/note.txt
grep -f ../outside/note.txt README.md
grep -R a src
rg -L a src
rg -f=../outside/note.txt
rg --files ../outside
diff src/linked docs
find ../outside
find . -newer ../outside/note.txt
sed -n -e p ../outside/note.txt
git diff README.md ../outside/note.txt
cd ../outside
cd missing; cat ../outside/note.txt
cd missing || cat ../outside/note.txt
false && cd src; cat ../outside/note.txt
true || cd src && cat ../outside/note.txt
cd src < missing; cat ../outside/note.txt
cd odd/pkg && cd ../.. && cat ../outside/note.txt
""".strip().splitlines()

IN_SCOPE = r"""
mkdir -p src/new/deep && touch src/new/deep/a.py
cp README.md src
cp -r docs src/docs
cp -r docs/. src/pkg
cp src/a.py src/a.bak && rm src/a.py
mv src/a.py src/pkg/
mv src/pkg src/lib && git status
mkdir src/old && mv src/*.py src/old
rm -rf src/pkg
rm -f src/*.pyc
rm src/linked/note
rm -r src/linked
cd src && rm a.py
echo a > src/new; echo b >> src/new
ls | tee src/list
sed -i s/a/b/ src/a.py
sed -i 's~[\.\-]~b~' src/a.py
sed -i.bak -e '1i # top' -e '/^a$/d' src/*.py
chmod +x src/a.py
rmdir src/pkg
grep a src/*.py | sort > src/found.txt
""".strip().splitlines()

OUT_OF_SCOPE = r"""
touch README.md
echo a > README.md
echo a 2>> README.md
echo a &> README.md
echo a >& README.md
> README.md
echo a > src/linked/note
touch src/linked/dangling
mkdir -p src/../made/../src/x
cp README.md src/linked/docs
cp src/a.py src/linked/note
mv README.md src
mv src/a.py .
rm src/linked/docs/a.md
rm -r src/linked/docs/
rm -r odd/pkg/
rm -r src/vendored
rm -r src/conf
mv src/conf src/moved
cp -r src/vendored src/copy
cp .env src
mkdir src/new && cp .env src/new
cd missing; rm README.md
cd src && cd .. && rm README.md
ls | tee README.md
sed -i s/a/b/ README.md
sed -i s/a/b/ src/linked/note
chmod +x src/linked/note
./build > README.md
echo $HOME > README.md
cat > README.md <<EOF
sudo /bin/rm README.md
if true; then rm README.md; fi
bash -c 'cd docs && rm a.md'
(cd src; touch ~/x)
""".strip().splitlines()

UNCLEAR_CHANGES = r"""
mv src/linked/note src/n && echo a > src/n
cp -r src/linked src/l && cat src/l/note
cp -r src/linked/docs src/d; rm src/d/a.md
rm src/linked/docs; ls src/linked/docs/..
cd src/pkg && mv ../pkg ../lib && touch ../x
cd src && touch ./--pre=sh && rg a *
cd src && rg a * | touch ./--pre=sh
touch src/pkg/HEAD && git -C src/pkg log
cp -r docs src/d && mv src/d src/e
cp -s README.md src/link
cp ../outside/note.txt src
ln -s ../README.md src/link
sed -i 's/a/b/w src/log' src/a.py
sed -i'../*' s/a/b/ src/a.py
chmod -R +x src
chmod 000 src/pkg
(cd src; touch a); touch src/b
[[ a > b ]]
echo $((1 > 2))
""".strip().splitlines()


@pytest.mark.parametrize("command", [*EVERYDAY, *SEVERAL_LINES])
def test_everyday_commands_are_read_only(gate, command):
    judgement = gate.shell(command)
    assert (judgement.why, judgement.rule, judgement.only_reads) == ("", "read-only command", True)


@pytest.mark.parametrize("command", [*NOT_UNDERSTOOD, "ls\rrm", "cat <<EOF\na > $b\nEOF", "cat $\\\nFILE"])
def test_what_is_not_understood_is_not_allowed(gate, command):
    judgement = gate.shell(command)
    assert (judgement.result, judgement.only_reads) == ("ask", False)


@pytest.mark.parametrize("command", OUTSIDE_READS)
def test_reads_outside_need_approval(gate, command):
    judgement = gate.shell(command)
    assert judgement.result == "ask"
    assert judgement.unapproved_reads


@pytest.mark.parametrize("command", IN_SCOPE)
def test_plain_changes_are_allowed_in_scope_and_blocked_in_a_review(gate, writer, command):
    judgement = writer.shell(command)
    assert (judgement.why, judgement.changes_files, judgement.runs_command) == ("", True, False)
    assert gate.shell(command).result == "block"


@pytest.mark.parametrize("command", OUT_OF_SCOPE)
def test_changes_out_of_scope_are_blocked_even_if_the_command_is_approved(writer, command):
    assert writer.given(allow_bash=[command]).shell(command).result == "block"


@pytest.mark.parametrize("command", UNCLEAR_CHANGES)
def test_changes_that_cannot_be_followed_need_approval(writer, command):
    assert writer.shell(command).result == "ask"


def test_the_folder_for_a_scope_may_be_made(gate):
    assert gate.given(scopes=["new/a.md"]).shell("mkdir -p new && touch new/a.md").result == "allow"


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("pytest -q", "allow"),
        ("pytest  '-q' tests/*.py -k 'a or b'", "allow"),
        ("cd src && NO_COLOR=1 timeout 60 pytest -q 2>&1 | tail -5", "allow"),
        ("pytest -q >/dev/null; echo $?", "allow"),
        ("pytest -q > src/log", "allow"),
        ("pytest -qq", "ask"),
        ("pytest", "ask"),
        ("'pytest -q'", "ask"),
        ("pytest -q $(ls)", "ask"),
        ("pytest -q `ls`", "ask"),
        ("pytest -q &", "ask"),
        ("pytest -q; ./deploy", "ask"),
        ("pytest -q < ../outside/note.txt", "ask"),
        ("LD_PRELOAD=x pytest -q", "ask"),
        ("bash -c 'pytest -q'", "ask"),
        ("cd ../browser && pytest -q", "ask"),
        ("pytest -q > log", "block"),
        ("make a && make $B", "allow"),
        ("make a && make $B c", "ask"),
        ("make a", "ask"),
        ("DEBUG=1 ./check all", "allow"),
        ("./check", "ask"),
    ],
)
def test_allow_bash(writer, command, result):
    gate = writer.given(allow_bash=["pytest -q", "make a && make $B", "DEBUG=1 ./check", "", "#"])
    judgement = gate.shell(command)
    assert (judgement.result, judgement.runs_command) == (result, True)
    assert judgement.rule.startswith("--allow-bash") == (result == "allow")


@pytest.mark.parametrize(
    "command",
    [
        "cat ~/.ssh/id_ed25519",
        "cat odd/key",
        "ls ~/.ssh",
        "grep -r a ~",
        "cat ~/.s*/id*",
        "cp ~/.netrc src",
        "cat /proc/self/environ",
        "run odd/key",
        "run < ~/.netrc",
        "run --key=~/.ssh/id_ed25519",
        "run -i$HOME/.ssh/id_ed25519",
        'run "${HOME}"/.aws/credentials',
        "run @../home/.netrc",
        "run ~/.ss?/id*",
        "run ~/.{ssh,aws}/config",
        "run /proc/$$/environ",
        "run /proc/self/root$HOME/.netrc",
        "run -c \"open('~/.claude/.credentials.json')\"",
        "run <<EOF\nopen('~/.netrc')\nEOF",
        "cd && run .netrc",
        "echo ~/.netrc | xargs run",
        "sh -c 'run ~/.net\"\"rc'",
    ],
)
def test_naming_a_credential_file_is_blocked(writer, command):
    judgement = writer.given(allow_bash=["run", "cat", command]).shell(command)
    assert (judgement.result, judgement.rule) == ("block", "credential file")
