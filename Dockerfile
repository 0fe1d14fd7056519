FROM python:3.12-slim
RUN useradd --create-home surestep
WORKDIR /app
COPY --chown=surestep . .
RUN pip install --no-cache-dir --constraint constraints.txt ".[assistant,server]" && chown surestep .
USER surestep
ENV SURESTEP_HOME=/home/surestep/data
CMD ["surestep", "serve", "--host", "0.0.0.0"]
