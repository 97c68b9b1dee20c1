@echo off
rem Set up if need be, then run gpt2-play with these arguments.
setlocal
if not defined PYTHON set PYTHON=py
"%PYTHON%" "%~dp0install.py"
if errorlevel 1 exit /b 1
"%~dp0..\.venv\Scripts\gpt2-play.exe" %*
