// Starts `collint server` and hands it to VS Code. The server does everything else.

const fs = require("node:fs");
const path = require("node:path");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;
let output;
// Restarts take turns, so that two quick changes to the settings cannot leave two servers.
let turn = Promise.resolve();

function findProgram() {
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri.fsPath);
  const configured = vscode.workspace.getConfiguration("collint").get("path");
  if (configured) {
    const isBareName = path.basename(configured) === configured;
    return isBareName ? configured : path.resolve(folders[0] ?? "", configured);
  }
  const inVenv = process.platform === "win32" ? "Scripts/collint.exe" : "bin/collint";
  const candidates = folders.map((folder) => path.join(folder, ".venv", inVenv));
  return candidates.find((candidate) => fs.existsSync(candidate)) ?? "collint";
}

async function start() {
  const command = findProgram();
  client = new LanguageClient(
    "collint",
    { command, args: ["server"] },
    { documentSelector: [{ scheme: "file", language: "python" }], outputChannel: output },
  );
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Could not start "${command} server". Install collint with its lsp extra, or set collint.path.`,
    );
  }
}

async function stop() {
  if (client?.isRunning()) {
    // The client ends a server that does not answer, and then rejects.
    await client.stop().catch((error) => output.appendLine(String(error)));
  }
}

function restart() {
  turn = turn.then(stop).then(start);
  return turn;
}

function activate(context) {
  output = vscode.window.createOutputChannel("collint", { log: true });
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("collint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("collint.path")) {
        restart();
      }
    }),
  );
  return restart();
}

module.exports = { activate, deactivate: () => turn.then(stop) };
